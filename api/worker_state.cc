#include "api/worker_state.h"

#include <algorithm>

#include "dist/train/training_step.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"

namespace troupe::api::detail {
namespace {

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

Cluster cluster_of(int ranks, int servers) {
  if (servers >= 0 && servers < ranks) return {ranks - servers, servers};
  throw InputError("a job of {} rank{} can have 0 to {} servers, got {}", ranks,
                   ranks == 1 ? "" : "s", ranks - 1, servers);
}

}  // namespace

WorkerState::WorkerState(comm::Transport* transport, const WorkerOptions& options,
                         control::Member* member)
    : alone_(transport == nullptr ? std::make_unique<LoneTransport>() : nullptr),
      ranks_(transport == nullptr ? *alone_ : *transport),
      cluster_(cluster_of(ranks_.size(), options.servers)),
      peers_(peers_of(ranks_, cluster_)),
      member_(member) {
  if (options.threads < 1 || !(options.timeout_s > 0)) {
    throw InputError("a worker needs at least 1 thread and a timeout above 0, got {} and {}",
                     options.threads, options.timeout_s);
  }
  // Only a coordinator can tell another rank's long work from a stall.
  constexpr Seconds kNone = comm::Communicator::kNoTimeout;
  ranks_.set_timeout(member != nullptr ? kNone : std::min(Seconds(options.timeout_s), kNone));
  peers_.set_timeout(ranks_.timeout());
  open_device(options);
  ranks_.connect(*device_);
  stream_ = device_->create_stream();
}

// A worker gets a GPU by its place among its host's ranks.
void WorkerState::open_device(const WorkerOptions& options) {
  constexpr std::string_view kWhat = "the choice of a device";
  const int place = ranks_.place_on_host(kWhat);
  ranks_.agree(kWhat, [&] {
    device_ = options.device == DeviceKind::kCuda && !is_server()
                  ? make_cuda_device(place % std::max(survey_gpus().count, 1))
                  : make_cpu_device(options.threads);
  });
}

comm::Communicator& WorkerState::ranks() {
  if (has_ended_) {
    throw InputError(
        "the job has ended: train, save and read other ranks' rows inside troupe::run");
  }
  if (was_stopped_) stop();
  return ranks_;
}

void WorkerState::begin_training(Index step) {
  if (member_ == nullptr) return;
  if (!std::exchange(has_trained_, true)) control::join_with_same_build(*member_, ranks_);
  note_step(step);
  member_->beat_now();
}

void WorkerState::stop() {
  was_stopped_ = true;
  throw Error("the job was stopped, and its state is saved");
}

void WorkerState::end_job() {
  has_ended_ = true;
  member_ = nullptr;
  roll_call_.models().clear();  // They refer to this.
}

}  // namespace troupe::api::detail
