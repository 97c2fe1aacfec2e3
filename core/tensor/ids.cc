#include "core/tensor/ids.h"

#include <algorithm>
#include <bit>

namespace troupe {
namespace {

// A slot follows from the high bits.
std::uint64_t hash_of(Index id) { return static_cast<std::uint64_t>(id) * 0x9E3779B97F4A7C15; }
// The keys in one bucket of a KeyedTable agree in the high bits of their own hash.
std::uint64_t hash_of(RawKey key) { return std::rotl(key.hash(), 32); }

}  // namespace

void check_range(std::span<const Index> ids, Index rows, Index least) {
  // By sign bits, and with no early exit, so that it vectorises.
  std::uint64_t signs = 0;
  for (const std::uint64_t id : ids) signs |= (id - least) | (rows - 1 - id);
  if (static_cast<Index>(signs) >= 0) return;
  const auto outside =
      std::ranges::find_if(ids, [&](Index id) { return id < least || id >= rows; });
  throw InputError("id {} is out of range for a table of {} rows", *outside, rows);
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
  auto count = static_cast<Slot>(ids_.size());
  reserve(count + ids.size());
  ids_.resize(count + ids.size());
  const std::size_t mask = slots_.size() - 1;
  const int shift = std::countl_zero(mask);
  // Whether an id is new cannot be predicted, so nothing branches on that: each is first put where
  // a new one would go.
  for (std::size_t at = 0; at < ids.size(); ++at) {
    const Id id = ids_[count] = ids[at];
    std::size_t place = hash_of(id) >> shift;
    while (ids_[std::min(slots_[place], count)] != id) place = (place + 1) & mask;
    const Slot number = slots_[place] = std::min(slots_[place], count);
    numbers[at] = number;
    count += static_cast<Slot>(number == count);
  }
  ids_.resize(count);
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
  std::size_t at = hash_of(id) >> std::countl_zero(mask);
  while (slots_[at] != kFree && ids_[slots_[at]] != id) at = (at + 1) & mask;
  return at;
}

template <class Id>
void DistinctIds<Id>::reserve(std::size_t count) {
  if (!slots_.empty() && 2 * count <= slots_.size()) return;
  if (count >= kFree) throw Error("{} ids are too many at once", count);
  slots_.assign(std::bit_ceil(std::max<std::size_t>(2 * count, 2)), kFree);
  for (Slot number = 0; number < std::ssize(ids_); ++number) {
    slots_[place_of(ids_[number])] = number;
  }
}

template class DistinctIds<Index>;
template class DistinctIds<RawKey>;

}  // namespace troupe
