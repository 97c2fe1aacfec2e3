#include "dist/train/compute.h"

#include <utility>

#include "dist/train/rank.h"

namespace troupe {

Compute::Compute(actor::System& system, int stage, const Job& job, const Plan& plan,
                 SavedStates saved_states, Device& device)
    : Actor(system, stage, "compute"),
      job_(job),
      stream_(device.create_stream()),
      gradients_(job.inventory(), job.options(), plan, *stream_,
                 [this] { contributions.send({.ready = stream_->record()}); }),
      trainer_(job.model(), Runner::Purpose::kTrain, *stream_),
      scorer_(job.model(), Runner::Purpose::kScore, *stream_) {
  trainer_.restore_states(std::move(saved_states));
  if (const Value vectors = job.network().output().item_vectors) {
    tower_ = std::make_unique<Runner>(job.model(), Runner::Purpose::kPredict, *stream_, vectors);
  }
}

Runner& Compute::runner_for(const Task& task) {
  if (task.kind == Task::Kind::kEncode) return *tower_;
  return task.trains() ? trainer_ : scorer_;
}

bool Compute::fire() {
  // A run that ends early may leave steps that were pulled ahead.
  if (contributions.is_closed() && tasks.has_message()) tasks.close();
  if (!tasks.has_message() || !contributions.has_credit()) return false;
  const PulledTask& pulled = tasks.front();
  const Activity activity(pulled.task.trains() ? "a forward and backward pass" : "an evaluation",
                          work_on(stream_->device()));
  stream_->wait(pulled.ready);
  if (pulled.forgets_states) trainer_.forget_states();
  if (pulled.last_clip_factor != nullptr) {
    trainer_.forget_states_if_skipped(pulled.last_clip_factor);
  }
  Runner& runner = runner_for(pulled.task);
  for (int parameter = 0; const PulledTask::Binding& binding : pulled.parameters) {
    runner.bind(parameter++, binding.values, binding.version);
  }

  Contribution result{.is_last = true};
  if (pulled.task.trains()) {
    train(pulled, result);
  } else if (pulled.task.kind == Task::Kind::kEncode) {
    std::vector<double>& vectors = result.scores.item_vectors.emplace();
    for (const MicroBatch& block : pulled.task.micro_batches) {
      runner.run(block);
      vectors = read_values(*stream_, runner.result(job_.network().output().item_vectors));
    }
  } else {
    result.scores = score_micro_batches(job_, scorer_, pulled.task.micro_batches);
  }
  result.ready = stream_->record();
  contributions.send(std::move(result));
  tasks.release();
  return true;
}

void Compute::train(const PulledTask& pulled, Contribution& result) {
  const std::vector<MicroBatch>& micro_batches = pulled.task.micro_batches;
  gradients_.begin(pulled, std::ssize(micro_batches));
  for (Index at = 0; at < std::ssize(micro_batches); ++at) {
    for (int parameter = 0; parameter < std::ssize(pulled.parameters); ++parameter) {
      const View place = gradients_.free_place(at, parameter);
      if (place.rows > 0) trainer_.suggest_gradient_place(parameter, place);
    }
    trainer_.run(
        micro_batches[at], {.training = true, .random = job_.options().noise(pulled.task.step)},
        [&](int parameter, ConstView gradient) { gradients_.add(at, parameter, gradient); });
    trainer_.add_losses(micro_batches[at], result.counts, pulled.loss);
  }
  result.carried = trainer_.states();
}

}  // namespace troupe
