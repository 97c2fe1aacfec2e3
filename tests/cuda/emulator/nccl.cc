// The stand-in for NCCL. Ranks meet through files in a temporary folder, so they can be threads or
// processes. As on a GPU, an operation holds up its stream until every peer has reached its own.

#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <thread>
#include <utility>

#include "tests/cuda/emulator/machine.h"

namespace troupe::emulator {
namespace {

namespace fs = std::filesystem;

/// Notes that appear whole or not at all.
class Board {
 public:
  explicit Board(fs::path folder) : folder_(std::move(folder)) {}

  void post(const std::string& name, std::string_view content = {}) const {
    const fs::path draft = folder_ / (name + ".draft");
    std::ofstream(draft, std::ios::binary) << content;
    std::error_code everyone_has_left;
    fs::rename(draft, folder_ / name, everyone_has_left);
  }

  [[nodiscard]] bool has(const std::string& name) const { return fs::exists(folder_ / name); }

  [[nodiscard]] std::string read(const std::string& name) const {
    std::string content(fs::file_size(folder_ / name), '\0');
    std::ifstream(folder_ / name, std::ios::binary).read(content.data(), std::ssize(content));
    return content;
  }

  /// With no name, the whole board.
  void remove(const std::string& name = "") const {
    std::error_code removed_by_another;
    fs::remove_all(folder_ / name, removed_by_another);
  }

 private:
  fs::path folder_;
};

/// One end of a message. Each end posts a note: what it takes the message for, a line break, and
/// from the sender, the bytes.
struct Transfer {
  bool sends = false;
  int peer = 0;
  std::span<std::byte> bytes;
  std::string purpose;
  std::string own_note;
  std::string peer_note;
};

struct Operation {
  std::shared_ptr<Queue> queue;
  std::vector<Transfer> transfers;  ///< Those that are not done.
  std::function<void()> finish;
  Mark after;  ///< NCCL runs a communicator's operations in order, on whatever streams.
  Mark end;
  bool has_started = false;
};

class Rank : public std::enable_shared_from_this<Rank> {
 public:
  Rank(const fs::path& folder, int own, int count) : rank(own), size(count), board_(folder) {
    board_.post(fmt::format("joined-{}", rank), std::to_string(physical_number(gpu_)));
  }

  void add(bool sends, int peer, std::span<std::byte> bytes, std::string purpose,
           cudaStream_t stream) {
    require(has_joined_ && !is_submitted_ && !is_leaving_,
            "an NCCL call was made before the last had left the state ncclInProgress");
    require(peer >= 0 && peer < size, "NCCL was given the peer {}", peer);
    require(current_gpu() == gpu_, "an NCCL communicator was used on another GPU");
    if (!next_) next_ = std::make_shared<Operation>(Operation{queue_of(stream)});
    require(next_->queue == queue_of(stream), "a group on several streams is not emulated");
    const std::string message = fmt::format("{}-to-{}-{}", sends ? rank : peer, sends ? peer : rank,
                                            sent_[{sends, peer}]++);
    next_->transfers.push_back({sends, peer, bytes, std::move(purpose),
                                message + (sends ? "-sent" : "-awaited"),
                                message + (sends ? "-awaited" : "-sent")});
  }

  /// The operation reaches its stream only when the state is next asked for.
  void submit(std::function<void()> finish = {}) {
    is_submitted_ = next_ != nullptr;
    if (next_) next_->finish = std::move(finish);
  }

  ncclResult_t state() {
    if (error_ == ncclSuccess && !has_joined_ && !try_to_join()) return ncclInProgress;
    if (std::exchange(is_submitted_, false)) enqueue(std::exchange(next_, nullptr));
    if (error_ == ncclSuccess && is_leaving_ && !last_.reach()) return ncclInProgress;
    return error_;
  }

  /// A real GPU would not leave a peer waiting for work that is queued here.
  void serve_peers() {
    std::erase_if(open_, [](const auto& operation) { return operation->end.is_reached(); });
    for (const std::shared_ptr<Operation>& operation : open_) {
      const auto is_awaited = [&](const Transfer& one) { return board_.has(one.peer_note); };
      if (std::ranges::any_of(operation->transfers, is_awaited) && !operation->end.reach()) return;
    }
  }

  void finalize() { is_leaving_ = true; }
  [[nodiscard]] bool is_idle() const { return last_.is_reached(); }

  void leave() {
    has_left_ = true;
    open_.clear();
    board_.post(fmt::format("left-{}", rank));
    for (int other = 0; other < size; ++other) {
      if (board_.has(fmt::format("joined-{}", other)) && !has_gone(other)) return;
    }
    board_.remove();
  }

  const int rank;
  const int size;
  std::string complaint;

 private:
  [[nodiscard]] bool has_gone(int peer) const { return board_.has(fmt::format("left-{}", peer)); }

  void report(ncclResult_t error, std::string text) {
    error_ = error;
    complaint = std::move(text);
  }

  bool try_to_join() {
    std::set<std::string> gpus;
    for (int other = 0; other < size; ++other) {
      const std::string note = fmt::format("joined-{}", other);
      if (!board_.has(note)) return false;
      gpus.insert(board_.read(note));
    }
    if (std::ssize(gpus) < size) report(ncclInvalidUsage, "two ranks have the same GPU");
    return has_joined_ = true;
  }

  void enqueue(const std::shared_ptr<Operation>& operation) {
    ++counts_of(gpu_).nccl_operations;
    operation->queue->push_nccl(
        [self = shared_from_this(), operation] { return self->run(*operation); });
    operation->end = {operation->queue, operation->queue->end()};
    operation->after = std::exchange(last_, operation->end);
    open_.push_back(operation);
  }

  // After an error it never ends, unless the communicator is aborted.
  bool run(Operation& operation) {
    if (has_left_) return true;
    if (error_ != ncclSuccess || !operation.after.reach()) return false;
    if (!std::exchange(operation.has_started, true)) {
      for (const Transfer& one : operation.transfers) {
        std::string note = one.purpose + '\n';
        if (one.sends) {
          note.append(reinterpret_cast<const char*>(one.bytes.data()), one.bytes.size());
        }
        board_.post(one.own_note, note);
      }
    }
    std::erase_if(operation.transfers, [&](const Transfer& one) { return complete(one); });
    if (!operation.transfers.empty()) return false;
    if (operation.finish) operation.finish();
    return true;
  }

  bool complete(const Transfer& transfer) {
    const bool is_gone = has_gone(transfer.peer);
    if (!board_.has(transfer.peer_note)) {
      if (is_gone) report(ncclRemoteError, fmt::format("rank {} has left", transfer.peer));
      return false;
    }
    const std::string note = board_.read(transfer.peer_note);
    const std::string purpose = note.substr(0, note.find('\n'));
    if (purpose != transfer.purpose) {
      report(
          ncclInvalidUsage,
          fmt::format("the ranks issued operations in different orders: {} here met {} on rank {}",
                      transfer.purpose, purpose, transfer.peer));
      return false;
    }
    if (!transfer.sends) {
      std::memcpy(transfer.bytes.data(), &note[purpose.size() + 1], transfer.bytes.size());
    }
    board_.remove(transfer.peer_note);
    return true;
  }

  Board board_;
  int gpu_ = current_gpu();
  ncclResult_t error_ = ncclSuccess;
  bool has_joined_ = false;
  bool is_submitted_ = false;
  bool is_leaving_ = false;
  bool has_left_ = false;
  std::map<std::pair<bool, int>, Index> sent_;  ///< Messages so far, by direction and peer.
  std::shared_ptr<Operation> next_;
  std::vector<std::shared_ptr<Operation>> open_;
  Mark last_;
};

struct Group {
  int depth = 0;
  Rank* rank = nullptr;
};

Group& open_group() {
  thread_local Group group;
  return group;
}

}  // namespace
}  // namespace troupe::emulator

using namespace troupe;
using namespace troupe::emulator;

struct ncclComm {  // NOLINT(readability-identifier-naming): the name is NCCL's.
  std::shared_ptr<Rank> rank;
  std::jthread server{[this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::microseconds(500));
      const auto lock = lock_machine();
      rank->serve_peers();
    }
  }};
};

namespace {

ncclResult_t add_message(bool sends, const void* pointer, std::size_t count, ncclDataType_t type,
                         int peer, ncclComm_t comm, cudaStream_t stream) {
  require(type == ncclUint8, "only messages of bytes are emulated");
  ncclGroupStart();
  {
    const auto lock = lock_machine();
    open_group().rank = comm->rank.get();
    comm->rank->add(sends, peer, {resolve(pointer, count), count},
                    fmt::format("a message of {} bytes", count), stream);
  }
  return ncclGroupEnd();
}

/// NCCL's order of summation changes with the size, and is not that of the ranks.
template <class T>
void add_terms(const std::vector<std::byte>& terms, int ranks, std::span<std::byte> sums) {
  const std::size_t count = sums.size() / sizeof(T);
  for (std::size_t at = 0; at < count; ++at) {
    T sum = 0;
    for (int step = 0; step < ranks; ++step) {
      sum += reinterpret_cast<const T*>(terms.data())[(at + step) % ranks * count + at];
    }
    reinterpret_cast<T*>(sums.data())[at] = sum;
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t comm) {
  const auto lock = lock_machine();
  thread_local std::string copy;
  copy = comm == nullptr ? "" : comm->rank->complaint;
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::string folder = fs::temp_directory_path() / "troupe-nccl-XXXXXX";
  if (folder.size() >= sizeof id->internal || mkdtemp(folder.data()) == nullptr) {
    return ncclSystemError;
  }
  *id = {};
  folder.copy(id->internal, folder.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const auto lock = lock_machine();
  require(config->size == sizeof *config, "NCCL's config was not initialized");
  require(config->blocking == 0, "a blocking NCCL communicator cannot be given up at a deadline");
  require(rank >= 0 && rank < size, "NCCL was given rank {} of {}", rank, size);
  *comm = new ncclComm{std::make_shared<Rank>(id.internal, rank, size)};
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const auto lock = lock_machine();
  *state = comm->rank->state();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const auto lock = lock_machine();
  comm->rank->finalize();
  return ncclInProgress;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::unique_ptr<ncclComm> ending(comm);  // Its thread is joined after the lock is let go.
  const auto lock = lock_machine();
  comm->rank->leave();
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  {
    const auto lock = lock_machine();
    require(comm->rank->is_idle(), "ncclCommDestroy would wait for operations, with no deadline");
  }
  return ncclCommAbort(comm);
}

ncclResult_t ncclGroupStart() {
  ++open_group().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  Group& group = open_group();
  require(group.depth > 0, "ncclGroupEnd came without ncclGroupStart");
  if (--group.depth > 0 || group.rank == nullptr) return ncclSuccess;
  const auto lock = lock_machine();
  std::exchange(group.rank, nullptr)->submit();
  return ncclInProgress;
}

ncclResult_t ncclSend(const void* bytes, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add_message(true, bytes, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* bytes, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add_message(false, bytes, count, type, peer, comm, stream);
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  const auto lock = lock_machine();
  require(from == to && operation == ncclSum && (type == ncclFloat32 || type == ncclFloat64) &&
              open_group().depth == 0,
          "only a sum of real numbers in place, outside a group, is emulated");
  Rank& rank = *comm->rank;
  const std::size_t bytes = count * (type == ncclFloat32 ? 4 : 8);
  const std::span values(resolve(to, bytes), bytes);
  const auto terms = std::make_shared<std::vector<std::byte>>(rank.size * bytes);
  const std::string purpose = fmt::format("an allreduce of {} values in {} bytes", count, bytes);
  for (int peer = 0; peer < rank.size; ++peer) {
    if (peer == rank.rank) continue;
    rank.add(true, peer, values, purpose, stream);
    rank.add(false, peer, std::span(*terms).subspan(peer * bytes, bytes), purpose, stream);
  }
  rank.submit([=, own = rank.rank, ranks = rank.size] {
    std::ranges::copy(values, &(*terms)[own * bytes]);
    (type == ncclFloat32 ? add_terms<float> : add_terms<double>)(*terms, ranks, values);
  });
  return ncclInProgress;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
