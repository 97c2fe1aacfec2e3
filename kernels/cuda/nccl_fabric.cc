#include "kernels/cuda/nccl_fabric.h"

#include <nccl.h>

#include <deque>
#include <exception>
#include <utility>

#include "kernels/cuda/allocator.h"
#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/shared_library.h"

namespace troupe::cuda {
namespace {

using Patience = Fabric::Patience;

// At the end of a job that went well, the other ranks leave at about the same time.
constexpr std::chrono::seconds kLeavingTime(10);

/// NCCL's functions.
struct Library {
  SharedLibrary library;

  TROUPE_FUNCTION(get_version, ncclGetVersion);
  TROUPE_FUNCTION(error_string, ncclGetErrorString);
  TROUPE_FUNCTION(last_error, ncclGetLastError);
  TROUPE_FUNCTION(get_unique_id, ncclGetUniqueId);
  TROUPE_FUNCTION(init_rank, ncclCommInitRankConfig);
  TROUPE_FUNCTION(get_state, ncclCommGetAsyncError);
  TROUPE_FUNCTION(finalize, ncclCommFinalize);
  TROUPE_FUNCTION(destroy, ncclCommDestroy);
  TROUPE_FUNCTION(abort, ncclCommAbort);
  TROUPE_FUNCTION(group_start, ncclGroupStart);
  TROUPE_FUNCTION(group_end, ncclGroupEnd);
  TROUPE_FUNCTION(send, ncclSend);
  TROUPE_FUNCTION(receive, ncclRecv);
  TROUPE_FUNCTION(allreduce, ncclAllReduce);
};

bool is_failure(ncclResult_t status) { return status != ncclSuccess && status != ncclInProgress; }

/// A communicator that does not block, so that every call can be given up. One thread issues
/// operations, but any that waits for the GPU inspects them.
class Session final : public Watchdog {
 public:
  Session(Library nccl, std::shared_ptr<Gpu> gpu) : nccl_(std::move(nccl)), gpu_(std::move(gpu)) {}
  Session(Session&&) = delete;

  ~Session() override {
    if (comm_ == nullptr) return;
    try {
      gpu_->select();
      if (std::uncaught_exceptions() == 0) {
        std::unique_lock lock(mutex_);
        settle(lock, nccl_.finalize(comm_), {kLeavingTime, "the other GPUs to leave"});
        nccl_.destroy(std::exchange(comm_, nullptr));
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is aborted instead.
    }
    stop({});
  }

  void join(const ncclUniqueId& id, int rank, int size, const Patience& patience) {
    std::unique_lock lock(mutex_);
    gpu_->select();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    settle(lock, nccl_.init_rank(&comm_, size, id, rank, &config), patience);
  }

  /// Returns when the work that `call` asks of the communicator is on the stream.
  template <class Call>
  void issue(cudaStream_t stream, const Patience& patience, const Call& call) {
    std::unique_lock lock(mutex_);
    if (comm_ == nullptr) throw Error("{}", failure_);
    forget_finished();
    settle(lock, call(comm_), patience);
    unfinished_.push_back({gpu_->record(stream), patience});
  }

  void inspect(Clock::time_point start) override {
    const std::scoped_lock lock(mutex_);
    if (comm_ == nullptr) throw Error("{}", failure_);
    // Whatever is left, for an operation that failed may have ended.
    check_status(state(),
                 unfinished_.empty() ? "the other GPUs" : unfinished_.front().patience.awaited);
    forget_finished();
    if (!unfinished_.empty()) check_time(start, unfinished_.front().patience);
  }

  void abandon() override {
    const std::scoped_lock lock(mutex_);
    forget_finished();
    if (!unfinished_.empty()) stop("NCCL was stopped by an earlier error");
  }

 private:
  struct Operation {
    Event end;
    Patience patience;
  };

  [[nodiscard]] ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t status = nccl_.get_state(comm_, &state);
    return status == ncclSuccess ? state : status;
  }

  /// Until a call has left this state, its kernel may not be on the stream. Other threads may
  /// inspect the communicator meanwhile, and stop it.
  void settle(std::unique_lock<std::mutex>& lock, ncclResult_t status, const Patience& patience) {
    const Clock::time_point start = Clock::now();
    while (!is_failure(status) && (status = state()) == ncclInProgress) {
      check_time(start, patience);
      lock.unlock();
      pause(start);
      lock.lock();
      if (comm_ == nullptr) throw Error("{}", failure_);
    }
    check_status(status, patience.awaited);
  }

  void forget_finished() {
    while (!unfinished_.empty() && has_happened(unfinished_.front().end)) unfinished_.pop_front();
  }

  void check_status(ncclResult_t status, const std::string& awaited) {
    if (!is_failure(status)) return;
    stop(fmt::format("NCCL failed while waiting for {}: {} ({})", awaited,
                     nccl_.error_string(status), nccl_.last_error(comm_)));
    throw Error("{}", failure_);
  }

  void check_time(Clock::time_point start, const Patience& patience) {
    if (Clock::now() - start < patience.timeout) return;
    stop(fmt::format("gave up after waiting {} s for {}", patience.timeout.count(),
                     patience.awaited));
    throw Error("{}", failure_);
  }

  /// NCCL's kernels spin until their peers come, and only this ends them.
  void stop(std::string reason) {
    failure_ = std::move(reason);
    if (comm_ != nullptr) nccl_.abort(std::exchange(comm_, nullptr));
    unfinished_.clear();
  }

  Library nccl_;
  std::shared_ptr<Gpu> gpu_;
  std::mutex mutex_;
  ncclComm_t comm_ = nullptr;
  std::string failure_;  ///< Why there is no communicator.
  std::deque<Operation> unfinished_;
};

class NcclFabric final : public Fabric {
 public:
  NcclFabric(Library nccl, std::shared_ptr<Gpu> gpu, std::string device_name)
      : nccl_(std::move(nccl)), gpu_(std::move(gpu)), device_name_(std::move(device_name)) {}

  [[nodiscard]] std::string description() const override {
    int version = 0;
    nccl_.get_version(&version);
    return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  [[nodiscard]] std::string device_name() const override { return device_name_; }

  std::string invite() override {
    ncclUniqueId id{};
    if (const ncclResult_t status = nccl_.get_unique_id(&id); status != ncclSuccess) {
      throw Error("NCCL does not start: {} ({})", nccl_.error_string(status),
                  nccl_.last_error(nullptr));
    }
    return {id.internal, sizeof id.internal};
  }

  void join(std::string_view invitation, int rank, int size, const Patience& patience) override {
    ncclUniqueId id{};
    invitation.copy(id.internal, sizeof id.internal);
    session_->join(id, rank, size, patience);
    gpu_->add_watchdog(session_);
    greet(rank, size, patience);
  }

  void exchange(const Messages& messages, Stream& stream, const Patience& patience) override {
    exchange_on(static_cast<CudaStream&>(stream).handle(), messages, patience);
  }

  void allreduce(View values, Stream& stream, const Patience& patience) override {
    allreduce_on(static_cast<CudaStream&>(stream).handle(), values, patience);
  }

 private:
  void allreduce_on(cudaStream_t stream, View values, const Patience& patience) {
    if (values.bytes() == 0) return;
    const ncclDataType_t type = with_real_type(
        values.dtype, []<class T>() { return sizeof(T) == 4 ? ncclFloat32 : ncclFloat64; });
    session_->issue(stream, patience, [&](ncclComm_t comm) {
      return nccl_.allreduce(values.data, values.data, values.rows * values.cols, type, ncclSum,
                             comm, stream);
    });
  }

  void exchange_on(cudaStream_t stream, const Messages& messages, const Patience& patience) {
    session_->issue(stream, patience, [&](ncclComm_t comm) {
      // The group is closed whatever happens, or this thread's later calls would join it.
      ncclResult_t status = nccl_.group_start();
      for (const auto& [peer, rows] : messages.sends) {
        if (is_failure(status)) break;
        status = nccl_.send(rows.data, rows.bytes(), ncclUint8, peer, comm, stream);
      }
      for (const auto& [peer, rows] : messages.receives) {
        if (is_failure(status)) break;
        status = nccl_.receive(rows.data, rows.bytes(), ncclUint8, peer, comm, stream);
      }
      const ncclResult_t end = nccl_.group_end();
      return is_failure(status) ? status : end;
    });
  }

  /// NCCL connects two ranks at their first message or sum, and keeps the host waiting for the peer
  /// while it does. So that happens here, where a broken link is also found before any training.
  void greet(int rank, int size, const Patience& patience) {
    constexpr Index kSummed = 1 << 18;  // As many as in a bucket. Their values do not matter.
    const Memory memory =
        std::make_shared<Allocator>(gpu_, Place::kDevice)->allocate(8 * (kSummed + size));
    const View words{memory.get(), DType::kInt64, size, 1, 1};
    Messages greetings;
    for (int peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      greetings.sends.push_back({peer, words.slice_rows(rank, 1)});
      greetings.receives.push_back({peer, words.slice_rows(peer, 1)});
    }
    const StreamHandle stream = gpu_->add_stream();
    exchange_on(stream.get(), greetings, patience);
    allreduce_on(stream.get(), {memory.get(), DType::kFloat32, 1, kSummed, kSummed}, patience);
    gpu_->wait_for(stream.get());
  }

  Library nccl_;
  std::shared_ptr<Gpu> gpu_;
  std::string device_name_;
  std::shared_ptr<Session> session_ = std::make_shared<Session>(nccl_, gpu_);
};

}  // namespace

std::unique_ptr<Fabric> open_nccl(std::shared_ptr<Gpu> gpu, std::string device_name,
                                  const std::string& library) {
  const Library nccl{{library, "libnccl.so.2", "ncclGetVersion"}};
  if (!nccl.library.why_missing().empty()) return nullptr;
  // Some earlier ones use freed memory when a communicator that does not block changes threads.
  int version = 0;
  nccl.get_version(&version);
  if (version < NCCL_VERSION(2, 27, 0)) return nullptr;
  return std::make_unique<NcclFabric>(nccl, std::move(gpu), std::move(device_name));
}

}  // namespace troupe::cuda
