#pragma once

#include "core/data/formats/rows.h"

namespace troupe::data {

/// Collects rows that do not come from lines of text, and hands them over in batches.
class RowWriter {
 public:
  RowWriter(RecordBatch batch, const RecordSource::BatchVisitor& visit)
      : batch_(std::move(batch)), visit_(visit) {}
  RowWriter(RowWriter&&) = delete;

  /// The one that is being filled.
  [[nodiscard]] Row& row() { return row_; }
  /// For a column whose entries are not text, and which stays empty in `row`.
  [[nodiscard]] Cells& cells(int column) { return batch_.column(column); }

  void end_row(Index place) {
    row_.add_to_batch(place);
    row_.clear();
    if (batch_.is_full()) flush();
  }

  void flush() {
    if (batch_.size() > 0) visit_(batch_);
    batch_.clear();
  }

 private:
  RecordBatch batch_;
  Row row_{batch_};
  const RecordSource::BatchVisitor& visit_;
};

}  // namespace troupe::data
