#include <algorithm>
#include <array>
#include <cstdlib>

#include "dist/api/access.h"
#include "dist/api/worker_state.h"
#include "dist/comm/mpi_transport.h"
#include "dist/comm/thread_transport.h"
#include "dist/control/invitation.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"

namespace troupe::api {
namespace {

using detail::WorkerState;

class LoneTransport final : public comm::Transport {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  std::optional<int> transfer(std::span<const comm::Send> sends,
                              std::span<const comm::Receive> receives,
                              comm::Deadline /*deadline*/) override {
    if (!sends.empty() || !receives.empty()) throw Error("a lone rank has nobody to talk to");
    return std::nullopt;
  }
};

void run_rank(comm::Transport& transport, const std::function<void(const Worker&)>& body,
              const WorkerOptions& options) {
  const auto state = std::make_shared<WorkerState>(&transport, options);
  const std::unique_ptr<WorkerState, decltype([](WorkerState* each) { each->end_job(); })> ending(
      state.get());
  body(detail::Access::worker(state));
}

}  // namespace

WorkerState::WorkerState(comm::Transport* transport, const WorkerOptions& options)
    : alone_(transport == nullptr ? std::make_unique<LoneTransport>() : nullptr),
      ranks_(transport == nullptr ? *alone_ : *transport) {
  if (options.threads < 1 || !(options.timeout_s > 0)) {
    throw InputError("a worker needs at least 1 thread and a timeout above 0, got {} and {}",
                     options.threads, options.timeout_s);
  }
  ranks_.set_timeout(comm::Communicator::Seconds(options.timeout_s));
  if (options.device == DeviceKind::kCuda) {
    open_gpu();
  } else {
    device_ = make_cpu_device(options.threads);
  }
  stream_ = device_->create_stream();
}

// A rank gets a GPU by its place among its host's ranks.
void WorkerState::open_gpu() {
  constexpr std::string_view kWhat = "the choice of a device";
  const std::vector<std::string> hosts = ranks_.allgather_text(control::host_name(), kWhat);
  const auto place = std::count(hosts.begin(), hosts.begin() + rank(), hosts[rank()]);
  ranks_.agree(kWhat, [&] {
    device_ = make_cuda_device(static_cast<int>(place) % std::max(survey_gpus().count, 1));
  });
  ranks_.connect(*device_);
}

void WorkerState::check_running() const {
  if (has_ended_) throw InputError("the job has ended: train and save inside troupe::run");
}

Worker::Worker(const WorkerOptions& options)
    : state_(std::make_shared<WorkerState>(nullptr, options)) {}

int Worker::rank() const { return state_->rank(); }

int Worker::ranks() const { return state_->size(); }

double Worker::sum(double value) const {
  state_->ranks().allreduce(std::span(&value, 1), "a sum over the workers");
  return value;
}

void run(const std::function<void(const Worker&)>& body, const WorkerOptions& options) {
  if (!comm::is_mpi_rank()) return body(Worker(options));
  // A kernel loaded at its first launch can wait behind NCCL for a stalled rank, for ever.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): as with MPI_Init, no other thread should run yet.
  ::setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  comm::run_on_mpi([&](comm::Transport& transport) { run_rank(transport, body, options); });
}

void run_on_threads(int ranks, const std::function<void(const Worker&)>& body,
                    const WorkerOptions& options) {
  if (ranks < 1) throw InputError("a job needs at least 1 rank, got {}", ranks);
  comm::run_on_threads(ranks,
                       [&](comm::Transport& transport) { run_rank(transport, body, options); });
}

}  // namespace troupe::api
