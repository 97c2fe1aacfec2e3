#pragma once

#include <deque>
#include <set>

#include "dist/checkpoint/store.h"

namespace troupe::checkpoint {

/// Removes a store's old checkpoints, and the retired weights that only those count on. It lists
/// the folder once, so a checkpoint costs the same however many are kept.
class Retention {
 public:
  explicit Retention(Store store);

  /// A checkpoint in this state was committed, or has failed.
  void note(const RunState& state, bool is_committed);

  /// Keeps the newest `kept` up to `sound_step`, and all after it, which may yet turn out to hold
  /// weights that have diverged.
  void prune(Index kept, Index sound_step);

 private:
  Store store_;
  std::deque<Index> steps_;  ///< The oldest first.
  std::set<Index> retired_;  ///< The steps whose weights may have been retired.
};

}  // namespace troupe::checkpoint
