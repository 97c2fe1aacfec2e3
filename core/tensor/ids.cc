#include "core/tensor/ids.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace troupe {
namespace {

std::uint64_t hash_of(Index id) { return RawKey{static_cast<std::uint64_t>(id)}.hash(); }
std::uint64_t hash_of(RawKey key) { return key.hash(); }

}  // namespace

void check_range(std::span<const Index> ids, Index rows) {
  const auto outside = std::ranges::find_if(ids, [&](Index id) { return id < 0 || id >= rows; });
  if (outside != ids.end()) {
    throw InputError("id {} is out of range for a table of {} rows", *outside, rows);
  }
}

template <class Id>
Index DistinctIds<Id>::add(Id id) {
  if (2 * ids_.size() >= slots_.size()) reserve(ids_.size() + 1);
  Slot& slot = slots_[place_of(id)];
  if (slot == kFree) {
    slot = static_cast<Slot>(ids_.size());
    ids_.push_back(id);
  }
  return slot;
}

template <class Id>
void DistinctIds<Id>::add(std::span<const Id> ids, std::span<Index> numbers) {
  reserve(ids.size());
  for (std::size_t at = 0; at < ids.size(); ++at) numbers[at] = add(ids[at]);
}

template <class Id>
std::optional<Index> DistinctIds<Id>::find(Id id) const {
  const Slot slot = slots_.empty() ? kFree : slots_[place_of(id)];
  return slot == kFree ? std::nullopt : std::optional<Index>(slot);
}

template <class Id>
void DistinctIds<Id>::clear() {
  ids_.clear();
  std::ranges::fill(slots_, kFree);
}

template <class Id>
std::size_t DistinctIds<Id>::place_of(Id id) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = hash_of(id) & mask;
  while (slots_[at] != kFree && ids_[slots_[at]] != id) at = (at + 1) & mask;
  return at;
}

template <class Id>
void DistinctIds<Id>::reserve(std::size_t count) {
  if (2 * count <= slots_.size()) return;
  if (count > std::numeric_limits<Slot>::max()) throw Error("{} ids are too many at once", count);
  slots_.assign(std::bit_ceil(2 * count), kFree);
  for (Slot number = 0; number < std::ssize(ids_); ++number) {
    slots_[place_of(ids_[number])] = number;
  }
}

template class DistinctIds<Index>;
template class DistinctIds<RawKey>;

}  // namespace troupe
