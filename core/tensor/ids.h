#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/raw_key.h"

namespace troupe {

/// Throws InputError unless every id is a row of a table of `rows` rows, from `least` on. It runs
/// on the host, so the error is the same on every device.
void check_range(std::span<const Index> ids, Index rows, Index least = 0);

/// Numbers distinct ids 0, 1, 2, ... in the order in which they first appear. An id is an Index or
/// a RawKey, and is compared in full.
template <class Id>
class DistinctIds {
 public:
  /// The id's number, which is a new one if it has none.
  Index add(Id id);
  /// Writes the number of each id. The two may be the same memory.
  void add(std::span<const Id> ids, std::span<Index> numbers);

  [[nodiscard]] std::optional<Index> find(Id id) const;

  /// The id of each number.
  [[nodiscard]] const std::vector<Id>& ids() const { return ids_; }

  /// Forgets the ids and keeps the memory.
  void clear();

 private:
  using Slot = std::int32_t;
  static constexpr Slot kFree = std::numeric_limits<Slot>::max();

  [[nodiscard]] std::size_t place_of(Id id) const;
  void reserve(std::size_t count);

  std::vector<Id> ids_;
  std::vector<Slot> slots_;  ///< Numbers, by open addressing; a power of two, at most half full.
};

}  // namespace troupe
