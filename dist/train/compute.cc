#include "dist/train/compute.h"

#include <algorithm>
#include <utility>

#include "dist/train/rank.h"
#include "kernels/kernels.h"

namespace troupe {

Compute::Compute(actor::System& system, int stage, const Job& job,
                 std::vector<std::vector<int>> buckets, TermLayout terms, SavedStates saved_states,
                 Device& device)
    : Actor(system, stage, "compute"),
      job_(job),
      buckets_(std::move(buckets)),
      terms_(terms),
      stream_(device.create_stream()),
      trainer_(job.model(), Runner::Purpose::kTrain, *stream_),
      scorer_(job.model(), Runner::Purpose::kScore, *stream_) {
  trainer_.restore_states(std::move(saved_states));
  while (sums_.size() < job.inventory().size()) sums_.emplace_back(job.options(), *stream_);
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
  Runner& runner = pulled.task.trains() ? trainer_ : scorer_;
  for (int parameter = 0; const PulledTask::Binding& binding : pulled.parameters) {
    runner.bind(parameter++, binding.values, binding.version);
  }

  Contribution result{.is_last = true};
  if (pulled.task.trains()) {
    train(pulled, result);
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
  is_finished_.assign(pulled.parameters.size(), false);
  buckets_sent_ = 0;
  const Index count = std::ssize(micro_batches);
  const Index in_term = terms_.micro_batches_in_term;
  for (int parameter = 0; parameter < std::ssize(pulled.parameters); ++parameter) {
    const PulledTask::Binding& binding = pulled.parameters[parameter];
    for (Index term = ceil_div(count, in_term);
         binding.gradient.rows > 0 && term < terms_.terms_each; ++term) {
      stream_->launch(kernels::fill(binding.term(term), 0));
    }
    if (count == 0) finish_gradient(parameter);
  }
  for (Index at = 0; at < count; ++at) {
    const bool is_last = at + 1 == count;
    const auto add_gradient = [&](int parameter, ConstView gradient) {
      sums_[parameter].add(at % in_term, is_last || (at + 1) % in_term == 0,
                           pulled.parameters[parameter].term(at / in_term), gradient);
      if (is_last) finish_gradient(parameter);
    };
    for (int parameter = 0; at % in_term == 0 && parameter < std::ssize(sums_); ++parameter) {
      const PulledTask::Binding& binding = pulled.parameters[parameter];
      if (binding.gradient.rows == 0) continue;
      trainer_.suggest_gradient_place(parameter, binding.term(at / in_term));
    }
    trainer_.run(micro_batches[at],
                 {.training = true, .random = job_.options().noise(pulled.task.step)},
                 add_gradient);
    trainer_.add_losses(micro_batches[at], result.counts, pulled.loss);
  }
  result.carried = trainer_.states();
}

// A bucket is summed while the rest of the backward pass runs.
void Compute::finish_gradient(int parameter) {
  is_finished_[parameter] = true;
  const auto is_finished = [&](int member) { return is_finished_[member]; };
  for (;
       buckets_sent_ < buckets_.size() && std::ranges::all_of(buckets_[buckets_sent_], is_finished);
       ++buckets_sent_) {
    contributions.send({.ready = stream_->record()});
  }
}

}  // namespace troupe
