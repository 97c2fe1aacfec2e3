#pragma once

#include <deque>
#include <map>
#include <set>

#include "dist/checkpoint/store.h"

namespace troupe::checkpoint {

/// Removes a store's old checkpoints, and the retired weights that only those count on. It lists
/// the folder once, so a checkpoint costs the same however many are kept.
class Retention {
 public:
  explicit Retention(Store store);

  /// A checkpoint was committed, or has failed.
  void note(const Manifest& manifest, bool is_committed);

  /// Keeps the newest `kept` up to `sound_step`, and all after it, which may yet turn out to hold
  /// weights that have diverged. It also keeps what those build on. Where several are kept and all
  /// would be lost with one damaged file, the whole checkpoint before them stays too.
  void prune(Index kept, Index sound_step);

 private:
  Store store_;
  std::deque<Index> steps_;       ///< The oldest first.
  std::map<Index, Index> bases_;  ///< Of the deltas among them.
  std::set<Index> retired_;       ///< The steps whose weights may have been retired.
};

}  // namespace troupe::checkpoint
