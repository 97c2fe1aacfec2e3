#include "dist/train/compute.h"

#include <algorithm>
#include <utility>

#include "kernels/kernels.h"

namespace troupe {

Compute::Compute(actor::System& system, int stage, const Job& job,
                 std::vector<std::vector<int>> buckets, Device& device)
    : Actor(system, stage, "compute"),
      job_(job),
      buckets_(std::move(buckets)),
      stream_(device.create_stream()),
      trainer_(job.model(), Runner::Purpose::kTrain, *stream_),
      scorer_(job.model(), Runner::Purpose::kScore, *stream_) {}

bool Compute::fire() {
  if (!tasks.has_message() || !contributions.has_credit()) return false;
  const PulledTask& pulled = tasks.front();
  stream_->wait(pulled.ready);
  if (pulled.forgets_states) trainer_.forget_states();
  Runner& runner = pulled.task.trains() ? trainer_ : scorer_;
  for (int parameter = 0; const PulledTask::Binding& binding : pulled.parameters) {
    runner.bind(parameter++, binding.values, binding.version);
  }

  Contribution result{.is_last = true};
  pulled.task.trains() ? train(pulled, result) : score(pulled, result);
  result.ready = stream_->record();
  contributions.send(std::move(result));
  tasks.release();
  return true;
}

void Compute::train(const PulledTask& pulled, Contribution& result) {
  const std::vector<Piece>& pieces = pulled.task.pieces;
  is_finished_.assign(pulled.parameters.size(), false);
  buckets_sent_ = 0;
  for (int parameter = 0; pieces.empty() && parameter < std::ssize(pulled.parameters);
       ++parameter) {
    stream_->launch(kernels::fill(pulled.parameters[parameter].gradient, 0));
    finish_gradient(parameter);
  }
  for (const Piece& piece : pieces) {
    const auto add_gradient = [&](int parameter, ConstView term) {
      const View sum = pulled.parameters[parameter].gradient;
      stream_->launch(&piece == &pieces.front() ? kernels::copy(term, sum)
                                                : kernels::add(sum, term, sum));
      if (&piece == &pieces.back()) finish_gradient(parameter);
    };
    trainer_.run(piece, {.training = true, .random = job_.options().noise(pulled.task.step)},
                 add_gradient);
    trainer_.tally_losses(piece, result.tally, pulled.loss);
  }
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

void Compute::score(const PulledTask& pulled, Contribution& result) {
  const config::Network& network = job_.network();
  for (const Piece& piece : pulled.task.pieces) {
    scorer_.run(piece);
    scorer_.tally_losses(piece, result.tally, pulled.loss);
    if (!network.queries) {
      scorer_.tally_answers(piece, job_.dev_set(), result.tally);
    } else if (const nn::ClassQueries queries = scorer_.queries(piece);
               network.has_sparse_output()) {
      result.queries.append(queries);
    } else {
      nn::tally_scores(queries, scorer_.score(queries, network.ranked_classes()), result.tally);
    }
  }
}

}  // namespace troupe
