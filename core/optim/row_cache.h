#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/tensor/tensor.h"

namespace troupe {

/// Of each step's distinct rows. One that has just been given to a raw key was not found.
struct CacheCounts {
  Index asked = 0;
  Index found = 0;
};

/// Keeps the hot rows of a table on a device, where they are read and changed. A changed row goes
/// back to its store when it is evicted, or when all are written back. What it holds decides only
/// the speed, and never a result.
class RowCache {
 public:
  /// Where all rows are. The views are in host memory.
  struct Store {
    std::function<void(std::span<const Index> places, View out)> read;
    std::function<void(std::span<const Index> places, ConstView rows)> write;
  };

  /// What it keeps on the host for each row of the table.
  static constexpr Index kIndexBytes = 4;
  /// And for each row that it holds.
  static constexpr Index kSlotBytes = 20;

  /// The width that it keeps such rows in, which lets a GPU move 16 bytes at once.
  static Index padded(Index width) { return round_up(width, 4); }

  /// It grows past `capacity` rows only if two steps in a row need more.
  RowCache(Store store, DType dtype, Index width, Index capacity, Stream& stream);

  [[nodiscard]] Stream& stream() const { return stream_; }
  [[nodiscard]] CacheCounts counts() const { return counts_; }
  /// A row for each slot that was ever used, until the next fetch.
  [[nodiscard]] View rows() { return rows_.view().slice_rows(0, std::ssize(slots_)); }

  /// Brings in the rows of the next step, and keeps them until the prefetch after the next.
  void prefetch(std::span<const Index> places);
  /// Starts the copy of what that evicted. It is apart, so that many tables' launches can join.
  void send_evicted();
  /// The slots of some rows, which it brings in if need be. A place of -1 has the slot -1.
  std::span<const Index> fetch(std::span<const Index> places);
  void mark_changed(std::span<const Index> slots);

  /// Brings the store up to date, and waits for that.
  void write_back();
  /// Before the store's row is replaced.
  void forget(Index place);

 private:
  static constexpr std::int32_t kNone = -1;

  struct Slot {
    Index place = kNone;
    std::uint32_t last_step = 0;
    std::uint8_t uses = 0;  ///< Hits, less one for each pass of the clock's hand.
    bool is_changed = false;
  };
  static_assert(sizeof(Slot) + sizeof(std::int32_t) == kSlotBytes);

  [[nodiscard]] bool is_kept(const Slot& slot) const { return slot.last_step + 1 >= step_; }
  void keep(Slot& slot);
  void empty(Index capacity);
  void bring_in(std::span<const Index> places, bool is_ahead);
  Index evict(std::vector<Index>& changed);
  void gather_leaving(std::span<const Index> slots);
  void store_leaving();

  Store store_;
  Stream& stream_;
  Tensor rows_;
  std::vector<Slot> slots_;  ///< Those that were ever used.
  /// The slots that were changed, some perhaps twice, unless that would be more than there are.
  std::vector<std::int32_t> changed_slots_;
  std::vector<std::int32_t> slot_of_;  ///< By place.
  std::size_t hand_ = 0;
  std::uint32_t step_ = 2;
  Index kept_now_ = 0;     ///< The slots whose last step is this one.
  Index kept_before_ = 0;  ///< At least as many as those whose last step is the one before.
  bool are_changes_listed_ = true;
  CacheCounts counts_;
  // Changed rows on their way to the store.
  std::vector<Index> leaving_places_;
  Tensor leaving_;
  Download leaving_copy_;
  // Scratch that is kept from step to step.
  std::vector<Index> missing_;
  std::vector<Index> fetched_;
  std::vector<std::byte> arriving_;
};

}  // namespace troupe
