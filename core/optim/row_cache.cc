#include "core/optim/row_cache.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/base/activity.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

// Eviction is by a clock with counters, so that a frequent row outlasts a run of rare ones.
constexpr std::uint8_t kMostUses = 7;
constexpr Index kBytesInWriteBack = 8 << 20;
/// Stands in `slot_of_` for a row that is about to be brought in.
constexpr std::int32_t kComing = -2;

}  // namespace

RowCache::RowCache(Store store, DType dtype, Index width, Index capacity, Stream& stream)
    : store_(std::move(store)),
      stream_(stream),
      rows_(stream.device(), dtype, 0, padded(width)),
      leaving_(stream.device(), dtype, 0, padded(width)) {
  empty(capacity);
}

void RowCache::prefetch(std::span<const Index> places) {
  ++step_;
  kept_before_ = std::exchange(kept_now_, 0);
  bring_in(places, /*is_ahead=*/true);
}

void RowCache::send_evicted() {
  if (leaving_places_.empty() || leaving_copy_) return;
  leaving_copy_ = stream_.start_download(leaving_.view());
}

std::span<const Index> RowCache::fetch(std::span<const Index> places) {
  bring_in(places, /*is_ahead=*/false);
  fetched_.clear();
  for (const Index place : places) fetched_.push_back(place < 0 ? kNone : slot_of_[place]);
  return fetched_;
}

void RowCache::mark_changed(std::span<const Index> slots) {
  for (const Index slot : slots) {
    if (std::exchange(slots_[slot].is_changed, true)) continue;
    are_changes_listed_ = changed_slots_.size() < slots_.size() && are_changes_listed_;
    if (are_changes_listed_) changed_slots_.push_back(static_cast<std::int32_t>(slot));
  }
}

void RowCache::write_back() {
  store_leaving();
  if (!std::exchange(are_changes_listed_, true)) {
    changed_slots_.resize(slots_.size());
    std::iota(changed_slots_.begin(), changed_slots_.end(), 0);
  }
  const Index most = ceil_div(kBytesInWriteBack, rows_.view().row_bytes());
  std::vector<Index> changed;
  for (const std::int32_t& slot : changed_slots_) {
    if (std::exchange(slots_[slot].is_changed, false)) {
      changed.push_back(slot);
      leaving_places_.push_back(slots_[slot].place);
    }
    if (std::ssize(changed) < most && &slot != &changed_slots_.back()) continue;
    gather_leaving(changed);
    store_leaving();
    changed.clear();
    note_progress();
  }
  changed_slots_.clear();
}

void RowCache::forget(Index place) {
  store_leaving();
  if (place >= std::ssize(slot_of_) || slot_of_[place] == kNone) return;
  slots_[std::exchange(slot_of_[place], kNone)] = {};
}

void RowCache::keep(Slot& slot) {
  slot.last_step = step_;
  ++kept_now_;
}

void RowCache::empty(Index capacity) {
  capacity = std::min<Index>(capacity, std::numeric_limits<std::int32_t>::max());
  const View like = rows_.view();
  rows_ = {};
  rows_ = Tensor(stream_.device(), like.dtype, capacity, like.cols);
  slots_.clear();
  slots_.reserve(capacity);
  slot_of_.clear();
  hand_ = 0;
  kept_now_ = kept_before_ = 0;
}

void RowCache::bring_in(std::span<const Index> places, bool is_ahead) {
  missing_.clear();
  Index found = 0;
  for (const Index place : places) {
    if (place >= std::ssize(slot_of_)) slot_of_.resize(place + 1, kNone);
    if (place < 0 || slot_of_[place] == kComing) continue;
    if (slot_of_[place] == kNone) {
      slot_of_[place] = kComing;
      missing_.push_back(place);
    } else if (Slot& slot = slots_[slot_of_[place]];
               is_ahead ? slot.last_step != step_ : !is_kept(slot)) {
      kept_before_ -= is_kept(slot) ? 1 : 0;
      keep(slot);
      slot.uses = std::min<std::uint8_t>(slot.uses + 1, kMostUses);
      ++found;
    }
  }
  if (const Index needed = kept_now_ + kept_before_ + std::ssize(missing_);
      needed > rows_.view().rows) {
    write_back();
    empty(needed + needed / 2);
    return bring_in(places, is_ahead);
  }
  counts_ = {counts_.asked + found + std::ssize(missing_), counts_.found + found};
  if (missing_.empty()) return;

  store_leaving();
  std::vector<Index> changed;
  fetched_.clear();
  for (const Index place : missing_) {
    const Index slot = fetched_.emplace_back(evict(changed));
    keep(slots_[slot] = {place});
    slot_of_[place] = static_cast<std::int32_t>(slot);
  }
  gather_leaving(changed);
  const View all = rows_.view();
  arriving_.resize(missing_.size() * all.row_bytes());
  View arriving{arriving_.data(), all.dtype, std::ssize(missing_), all.cols, all.cols};
  store_.read(missing_, arriving);
  ConstView staged = arriving;
  staged.data = stream_.stage<std::byte>(arriving_);
  stream_.launch(kernels::ScatterRows{staged, stream_.stage<Index>(fetched_), all});
}

// Some slot is not kept, and the hand takes one use from it in each pass.
Index RowCache::evict(std::vector<Index>& changed) {
  if (std::ssize(slots_) < rows_.view().rows) {
    slots_.emplace_back();
    return std::ssize(slots_) - 1;
  }
  while (true) {
    const auto number = static_cast<Index>(std::exchange(hand_, (hand_ + 1) % slots_.size()));
    Slot& slot = slots_[number];
    if (is_kept(slot)) continue;
    if (slot.uses > 0) {
      --slot.uses;
      continue;
    }
    if (slot.place != kNone) slot_of_[slot.place] = kNone;
    if (slot.is_changed) {
      changed.push_back(number);
      leaving_places_.push_back(slot.place);
    }
    return number;
  }
}

void RowCache::gather_leaving(std::span<const Index> slots) {
  leaving_.resize(std::ssize(slots));
  stream_.launch(kernels::GatherRows{rows_.view(), stream_.stage(slots), leaving_.view()});
}

void RowCache::store_leaving() {
  send_evicted();
  if (!leaving_copy_) return;
  store_.write(leaving_places_, leaving_copy_());
  leaving_copy_ = nullptr;
  leaving_places_.clear();
}

}  // namespace troupe
