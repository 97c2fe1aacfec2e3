#include "dist/train/checkpoint_schedule.h"

#include <utility>

#include "core/base/seconds.h"

namespace troupe {

CheckpointSchedule::CheckpointSchedule(const RouteContext& context, Shard& shard,
                                       CheckpointTarget target, const checkpoint::RunState& state,
                                       Requests& requests)
    : context_(context),
      state_(state),
      requests_(requests),
      checkpointer_(context, shard, std::move(target)),
      last_step_(state.step) {}

CheckpointSchedule::Votes CheckpointSchedule::my_votes() const {
  const double period = context_.options.checkpoints.every_s;
  const bool is_due =
      context_.rank() == 0 && period > 0 && Clock::now() - last_time_ >= Seconds(period);
  Votes votes{};
  votes[kSave] = !checkpointer_.is_open() && (is_due || requests_.save) ? 1 : 0;
  votes[kStop] = requests_.stop ? 1 : 0;
  votes[kStillWriting] = checkpointer_.is_sealed() ? 0 : 1;
  return votes;
}

bool CheckpointSchedule::follow(const Votes& sums) {
  if (sums[kStillWriting] == 0) checkpointer_.commit();
  if (sums[kSave] > 0) {
    requests_.save = false;
    owes_one_ = true;
  }
  const bool stops = sums[kStop] > 0;
  if (stops || (owes_one_ && state_.skipped_in_a_row == 0)) ask();
  return stops;
}

void CheckpointSchedule::note_step(Index staleness) {
  const Index period = context_.options.checkpoints.every_steps;
  if (period > 0 && state_.step % period == 0) owes_one_ = true;
  if (state_.skipped_in_a_row == 0) checkpointer_.confirm(state_.step - 1 - staleness);
}

void CheckpointSchedule::trust_weights() {
  if (state_.skipped_in_a_row == 0) checkpointer_.confirm(state_.step);
}

void CheckpointSchedule::ask() {
  owes_one_ = false;
  if (last_step_ != state_.step) insist();
}

void CheckpointSchedule::insist() {
  owes_one_ = false;
  last_step_ = state_.step;
  asked_ = state_;
}

void CheckpointSchedule::take(const checkpoint::Answer& answer) {
  if (const auto* receipt = std::get_if<checkpoint::Receipt>(&answer)) checkpointer_.take(*receipt);
  if (const auto* outcome = std::get_if<checkpoint::Outcome>(&answer)) checkpointer_.take(*outcome);
}

std::optional<checkpoint::Order> CheckpointSchedule::next_order(bool all_wait,
                                                                const Extras& extras) {
  while (true) {
    if (std::optional<checkpoint::Order> order = checkpointer_.next_order()) return order;
    if (checkpointer_.is_sealed() && (all_wait || asked_)) {
      checkpointer_.commit();
    } else if (asked_ && checkpointer_.may_begin()) {
      checkpointer_.begin(*asked_, extras ? extras() : std::vector<RowChunk>());
      asked_.reset();
      last_time_ = Clock::now();
    } else {
      return std::nullopt;
    }
  }
}

}  // namespace troupe
