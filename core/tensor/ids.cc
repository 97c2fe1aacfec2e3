#include "core/tensor/ids.h"

#include <algorithm>

#include "core/base/random.h"

namespace troupe {

void check_range(std::span<const Index> ids, Index rows) {
  const auto outside = std::ranges::find_if(ids, [&](Index id) { return id < 0 || id >= rows; });
  if (outside != ids.end()) {
    throw InputError("id {} is out of range for a table of {} rows", *outside, rows);
  }
}

void DistinctIds::renumber(std::span<Index> ids) {
  for (Index& id : ids) {
    if (2 * ids_.size() >= slots_.size()) grow();
    Index& slot = slot_of(id);
    if (slot == kFree) {
      slot = std::ssize(ids_);
      ids_.push_back(id);
    }
    id = slot;
  }
}

void DistinctIds::clear() {
  ids_.clear();
  std::ranges::fill(slots_, kFree);
}

Index& DistinctIds::slot_of(Index id) {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = RandomKey().with(id).bits() & mask;
  while (slots_[at] != kFree && ids_[slots_[at]] != id) at = (at + 1) & mask;
  return slots_[at];
}

void DistinctIds::grow() {
  slots_.assign(std::max<std::size_t>(2 * slots_.size(), 1024), kFree);
  for (Index number = 0; number < std::ssize(ids_); ++number) slot_of(ids_[number]) = number;
}

}  // namespace troupe
