#include "dist/checkpoint/retention.h"

#include <algorithm>

#include "dist/checkpoint/checkpoint.h"

namespace troupe::checkpoint {
namespace {

/// An empty one if it is damaged.
Manifest manifest_in(const Path& checkpoint) {
  try {
    return read_manifest(checkpoint);
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

Retention::Retention(Store store) : store_(std::move(store)) {
  std::ranges::copy(store_.steps(), std::front_inserter(steps_));
  for (const Index step : steps_) {
    if (const auto base = manifest_in(store_.folder_of(step)).base) bases_[step] = base->step;
  }
  for (const Index step : store_.retired_steps()) retired_.insert(step);
}

void Retention::note(const Manifest& manifest, bool is_committed) {
  const RunState& state = manifest.state;
  if (is_committed && manifest.base) bases_[state.step] = manifest.base->step;
  if (is_committed && (steps_.empty() || steps_.back() < state.step)) steps_.push_back(state.step);
  if (state.saved_model) retired_.insert(state.saved_model->step);
}

void Retention::prune(Index kept, Index sound_step) {
  const Index sound = std::ranges::upper_bound(steps_, sound_step) - steps_.begin();
  if (sound > kept) {
    // A delta builds on the checkpoint just before it, so a chain is a run of the steps.
    const auto start_of_chain = [&](Index at) {
      while (at > 0 && bases_.contains(steps_[at])) --at;
      return at;
    };
    const Index first = start_of_chain(sound - kept);
    const bool needs_spare = kept > 1 && first > 0 && first == start_of_chain(sound - 1);
    const Index spare = needs_spare ? start_of_chain(first - 1) : -1;
    // The latest first, so that a kill leaves no delta without its base.
    for (Index at = first - 1; at >= 0; --at) {
      if (at == spare) continue;
      store_.remove(steps_[at]);
      bases_.erase(steps_[at]);
      steps_.erase(steps_.begin() + at);
    }
  }
  if (steps_.empty() || retired_.empty()) return;
  // Later checkpoints count on later weights.
  const RunState oldest = manifest_in(store_.folder_of(steps_.front())).state;
  const Index earliest = oldest.saved_model.value_or(SavedModel()).step;
  for (std::error_code is_gone; !retired_.empty() && *retired_.begin() < earliest;) {
    std::filesystem::remove(store_.retired_file(retired_.extract(retired_.begin()).value()),
                            is_gone);
  }
}

}  // namespace troupe::checkpoint
