#include <algorithm>

#include "api/access.h"
#include "api/worker_state.h"
#include "dist/comm/mpi_transport.h"
#include "dist/comm/process_manager.h"
#include "dist/comm/thread_transport.h"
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

void run_rank(comm::Transport* transport, const std::function<void(const Worker&)>& body,
              const WorkerOptions& options) {
  const auto state = std::make_shared<WorkerState>(transport, options);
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
  ranks_.set_timeout(std::min(Seconds(options.timeout_s), comm::Communicator::kNoTimeout));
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
  const int place = ranks_.place_on_host(kWhat);
  ranks_.agree(kWhat,
               [&] { device_ = make_cuda_device(place % std::max(survey_gpus().count, 1)); });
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
  if (!comm::job_slot()) return run_rank(nullptr, body, options);
  load_kernels_eagerly();
  comm::run_on_mpi([&](comm::Transport& transport) { run_rank(&transport, body, options); });
}

void run_on_threads(int ranks, const std::function<void(const Worker&)>& body,
                    const WorkerOptions& options) {
  if (ranks < 1) throw InputError("a job needs at least 1 rank, got {}", ranks);
  comm::run_on_threads(ranks,
                       [&](comm::Transport& transport) { run_rank(&transport, body, options); });
}

}  // namespace troupe::api
