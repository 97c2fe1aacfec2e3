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

  Snapshot(Weights& weights, Portion portion, Stream& stream);
  /// It copies what the table knows of its keys at once.
  Snapshot(KeyedTable& table, Portion portion, Stream& stream);
  Snapshot(Snapshot&&) = delete;
  ~Snapshot() { weights_.set_guard(nullptr); }

  [[nodiscard]] bool has_chunk() const { return !ready_.empty() || unread_rows_ > 0; }
  /// There is at least one, for the scale.
  RowChunk next_chunk();

  /// Of the chunks that were taken out of turn.
  [[nodiscard]] Index backlog_bytes() const { return backlog_bytes_; }
  [[nodiscard]] Index total_bytes() const { return std::ssize(is_unread_) * row_bytes(); }

  /// An update that changes all rows must wait until this is false.
  [[nodiscard]] bool reads_weights() const { return unread_rows_ > 0; }
  [[nodiscard]] const Weights& weights() const { return weights_; }

 private:
  void begin();
  void preserve(std::span<const Index> places);
  void enqueue(RowChunk chunk);
  [[nodiscard]] RowChunk read(std::span<const Index> places) const;
  [[nodiscard]] Index row_bytes() const;

  Weights& weights_;
  Stream& stream_;
  double scale_;
  std::vector<KeyRecord> records_;  ///< By place, in a keyed table.
  std::vector<bool> is_unread_;     ///< By place.
  Index unread_rows_ = 0;
  Index cursor_ = 0;
  std::deque<RowChunk> ready_;
  Index backlog_bytes_ = 0;
};

}  // namespace troupe
