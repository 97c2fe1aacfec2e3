#pragma once

#include <deque>
#include <vector>

#include "core/optim/keyed_table.h"

namespace troupe {

/// Hands out a parameter's rows as they were when it was made, while training goes on. It sweeps
/// the rows in order, a chunk at a time, and takes a row out of turn just before an update changes
/// it. So it holds only the rows that were changed and not yet collected, and never a second table.
class Snapshot {
 public:
  /// Of the sweep's chunks. They stay in cache from the gather to the checksum.
  static constexpr Index kChunkBytes = 1 << 20;

  /// Ranks that hold the same rows share the work.
  struct Portion {
    Index part = 0;
    Index parts = 1;
  };

  enum class Rows : std::uint8_t { kAll, kChanged };

  /// With kChanged, its time and memory follow the rows that changed since `track_changes`.
  Snapshot(Weights& weights, Portion portion, Stream& stream, Rows rows = Rows::kAll);
  /// It copies what the table knows of its keys at once.
  Snapshot(KeyedTable& table, Portion portion, Stream& stream, Rows rows = Rows::kAll);
  Snapshot(Snapshot&&) = delete;
  ~Snapshot() { weights_.set_guard(nullptr); }

  [[nodiscard]] bool has_chunk() const { return !ready_.empty() || unread_rows_ > 0; }
  /// There is at least one, for the scale.
  RowChunk next_chunk();

  /// Of the chunks that were taken out of turn.
  [[nodiscard]] Index backlog_bytes() const { return backlog_bytes_; }
  /// Of the weights, as far as they are in memory.
  [[nodiscard]] Index resident_bytes() const { return weights_.values().rows * row_bytes(); }

  /// An update that changes all rows must wait until this is false.
  [[nodiscard]] bool reads_weights() const { return unread_rows_ > 0; }
  [[nodiscard]] const Weights& weights() const { return weights_; }

 private:
  void begin();
  void preserve(std::span<const Index> places);
  void enqueue(RowChunk chunk);
  [[nodiscard]] RowChunk read(std::span<const Index> entries) const;
  [[nodiscard]] Index place_of(Index entry) const { return listed_ ? (*listed_)[entry] : entry; }
  /// -1 if there is none.
  [[nodiscard]] Index entry_of(Index place) const;
  void take(std::span<const Index> entries);
  [[nodiscard]] Index row_bytes() const;

  Weights& weights_;
  Stream& stream_;
  double scale_;
  /// The rising places of the entries. Without it, each row is the entry of its own number.
  std::optional<std::vector<Index>> listed_;
  std::vector<KeyRecord> records_;  ///< By entry, in a keyed table.
  std::vector<bool> is_unread_;     ///< By entry.
  Index unread_rows_ = 0;
  Index cursor_ = 0;
  std::deque<RowChunk> ready_;
  Index backlog_bytes_ = 0;
};

}  // namespace troupe
