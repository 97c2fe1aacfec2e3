#include "dist/checkpoint/retention.h"

#include <algorithm>

#include "dist/checkpoint/checkpoint.h"

namespace troupe::checkpoint {
namespace {

/// The earliest weights that a checkpoint may count on. Later checkpoints count on later weights.
Index step_of_best(const Path& checkpoint) {
  try {
    return read_manifest(checkpoint).state.saved_model.value_or(SavedModel()).step;
  } catch (const InputError&) {
    return 0;
  }
}

}  // namespace

Retention::Retention(Store store) : store_(std::move(store)) {
  std::ranges::copy(store_.steps(), std::front_inserter(steps_));
  for (const Index step : store_.retired_steps()) retired_.insert(step);
}

void Retention::note(const RunState& state, bool is_committed) {
  if (is_committed && (steps_.empty() || steps_.back() < state.step)) steps_.push_back(state.step);
  if (state.saved_model) retired_.insert(state.saved_model->step);
}

void Retention::prune(Index kept, Index sound_step) {
  const Index sound = std::ranges::upper_bound(steps_, sound_step) - steps_.begin();
  for (Index excess = sound - kept; excess > 0; --excess) {
    store_.remove(steps_.front());
    steps_.pop_front();
  }
  if (steps_.empty() || retired_.empty()) return;
  const Index earliest = step_of_best(store_.folder_of(steps_.front()));
  for (std::error_code is_gone; !retired_.empty() && *retired_.begin() < earliest;) {
    std::filesystem::remove(store_.retired_file(retired_.extract(retired_.begin()).value()),
                            is_gone);
  }
}

}  // namespace troupe::checkpoint
