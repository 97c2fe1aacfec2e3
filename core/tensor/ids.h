#pragma once

#include <span>
#include <vector>

#include "core/base/dtype.h"

namespace troupe {

/// Throws InputError unless every id is a row of a table of `rows` rows. It runs on the host, so
/// the error is the same on every device.
void check_range(std::span<const Index> ids, Index rows);

/// Numbers distinct ids 0, 1, 2, ... in the order in which they first appear.
class DistinctIds {
 public:
  /// Replaces each id with its number.
  void renumber(std::span<Index> ids);

  /// The id of each number.
  [[nodiscard]] const std::vector<Index>& ids() const { return ids_; }

  /// Forgets the ids and keeps the memory.
  void clear();

 private:
  Index& slot_of(Index id);
  void grow();

  static constexpr Index kFree = -1;

  std::vector<Index> ids_;
  std::vector<Index> slots_;  ///< Numbers, by open addressing; a power of two, at most half full.
};

}  // namespace troupe
