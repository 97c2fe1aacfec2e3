#include "dist/train/training_step.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/base/activity.h"
#include "core/base/seconds.h"

namespace troupe {

TrainingStep::TrainingStep(const RouteContext& context, CheckpointTarget checkpoints,
                           checkpoint::RunState start, Requests& requests)
    : context_(context),
      state_(std::move(start)),
      shard_(context_),
      checkpoints_(context_, shard_, std::move(checkpoints), state_, requests) {}

PulledTask TrainingStep::pull(Task task) {
  const int lane = std::exchange(next_lane_, (next_lane_ + 1) % context_.lanes());
  const Index last_update = finished_ ? finished_->task.step : state_.step;
  open_.push_back({task.trains(), task.step, lane, task.step - 1 - last_update});
  PulledTask pulled = shard_.pull(std::move(task), lane);
  pulled.last_clip_factor = shard_.clip_factor();
  pulled.forgets_states = finished_ ? shard_.is_known_to_skip() : state_.skipped_in_a_row > 0;
  return pulled;
}

void TrainingStep::finish(BatchCounts counts, double rate) {
  const OpenTask task = open_.front();
  std::array sums{counts.loss_terms, counts.examples, counts.tokens};
  CheckpointSchedule::Votes votes = checkpoints_.my_votes();
  shard_.sum_gradients(task.lane, sums, votes);
  shard_.update(state_.offset.updates + state_.updates + 1, rate);
  close();
  finished_ = {task, rate, {sums[0], sums[1], sums[2]}, votes};
}

StepReport TrainingStep::conclude() {
  if (!finished_) throw Error("a step was concluded before it was finished");
  const auto [task, rate, counts, votes] = *finished_;
  finished_.reset();
  const GradientSummary gradient = shard_.conclude_update();
  record(task, gradient, counts);
  if (!has_diverged()) {
    checkpoints_.note_step(task.staleness);
    was_stopped_ = checkpoints_.follow(votes);
  }
  return {task.step, rate, counts.loss_terms, gradient, state_.totals};
}

void TrainingStep::record(const OpenTask& task, const GradientSummary& gradient,
                          BatchCounts counts) {
  state_.step = task.step;
  state_.updates += gradient.finite ? 1 : 0;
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
