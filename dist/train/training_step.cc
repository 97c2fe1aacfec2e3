#include "dist/train/training_step.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/base/activity.h"
#include "core/base/seconds.h"
#include "kernels/kernels.h"

namespace troupe {

TrainingStep::TrainingStep(const RouteContext& context, CheckpointTarget checkpoints,
                           checkpoint::RunState start, Requests& requests)
    : context_(context),
      state_(std::move(start)),
      shard_(context_),
      checkpoints_(context_, shard_, std::move(checkpoints), state_, requests),
      totals_(context.stream.device(), DType::kFloat64, context.lanes(), 2) {}

PulledTask TrainingStep::pull(Task task) {
  const int lane = std::exchange(next_lane_, (next_lane_ + 1) % context_.lanes());
  open_.push_back({task.trains(), task.step, lane, task.step - 1 - state_.step});
  const View totals = totals_.view().slice_rows(lane, 1);
  context_.stream.launch(kernels::fill(totals, 0));
  PulledTask pulled = shard_.pull(std::move(task), lane);
  pulled.loss = totals.slice_cols(0, 1);
  pulled.forgets_states = state_.skipped_in_a_row > 0;
  return pulled;
}

StepReport TrainingStep::finish(StepCounts counts, double rate) {
  const OpenTask task = open_.front();
  std::array sums{counts.loss_terms, counts.examples, counts.tokens};
  CheckpointSchedule::Votes votes = checkpoints_.my_votes();
  const GradientSummary gradient = update(task.lane, sums, votes, rate);
  close();
  record(task, gradient, {sums[0], sums[1], sums[2]});
  if (!has_diverged()) {
    checkpoints_.note_step(task.staleness);
    was_stopped_ = checkpoints_.follow(votes);
  }
  return {task.step, rate, sums[0], gradient, state_.totals};
}

// The only place where the host waits for a step's loss and norm.
GradientSummary TrainingStep::update(int lane, std::span<double> counts, std::span<double> votes,
                                     double rate) {
  const GradientSummary gradient =
      shard_.sum_gradients(lane, totals_.view().slice_rows(lane, 1), counts, votes);
  if (gradient.finite) shard_.update({++state_.updates, rate, gradient.scale});
  return gradient;
}

void TrainingStep::record(const OpenTask& task, const GradientSummary& gradient,
                          StepCounts counts) {
  state_.step = task.step;
  state_.skipped_in_a_row = gradient.finite ? 0 : state_.skipped_in_a_row + 1;
  note_step(task.step);

  const Clock::time_point now = Clock::now();
  const Seconds time = now - std::exchange(began_, now).value_or(now);
  checkpoint::Totals& totals = state_.totals;
  totals = {totals.examples + static_cast<Index>(counts.examples),
            totals.tokens + static_cast<Index>(counts.tokens),
            totals.seconds + time.count(),
            totals.skipped_steps + (gradient.finite ? 0 : 1),
            std::max(totals.max_staleness, task.staleness),
            gradient.loss};
}

void TrainingStep::close() {
  open_.pop_front();
  shard_.end_task();
}

void TrainingStep::vote(std::string_view what) {
  CheckpointSchedule::Votes votes = checkpoints_.my_votes();
  context_.ranks.allreduce(votes, what);
  was_stopped_ = checkpoints_.follow(votes);
}

// A short run whose every step was skipped has diverged too.
bool TrainingStep::has_diverged() const {
  const config::TrainOptions& options = context_.options;
  return state_.skipped_in_a_row > 0 &&
         state_.skipped_in_a_row >= std::min<Index>(options.max_skipped_steps, options.total_steps);
}

comm::Communicator peers_of(comm::Communicator& ranks, Cluster cluster) {
  const bool is_worker = cluster.is_worker(ranks.rank());
  std::vector<int> members(is_worker ? cluster.workers : cluster.servers);
  std::iota(members.begin(), members.end(), is_worker ? 0 : cluster.workers);
  return ranks.group(members);
}

}  // namespace troupe
