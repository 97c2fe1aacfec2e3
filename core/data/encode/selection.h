#pragma once

#include <span>
#include <vector>

#include "core/data/encode/source.h"

namespace troupe::data {

/// Which records of a batch are examples, and how much of them.
struct Selection {
  /// All of each record.
  explicit Selection(const RecordBatch& batch);

  std::vector<Index> records;
  /// So many items are left out at the end of each of `shortened_columns`, which are aligned.
  Index dropped_items = 0;
  std::span<const int> shortened_columns;
};

/// The entries of a record's column or, in a list of lists, its lists.
Index count_items(const Cells& cells, Index record);
/// Where its entries end without the last `dropped` of `items`, which may be lists or vectors.
Index end_without(const Cells& cells, Index record, Index items, Index dropped);

/// Finds a source's examples among the records, as far as it can without knowing their numbers.
class Selector {
 public:
  Selector(const Source& source, const Format& format);

  /// Whether `Source::takes` is still to be asked, with the numbers of the records.
  [[nodiscard]] bool needs_numbers() const { return source_.takes && !has_alternatives_; }
  [[nodiscard]] Selection select(const RecordBatch& batch) const;

 private:
  const Source& source_;
  bool has_alternatives_;
  Index dropped_items_;
  std::vector<int> shortened_columns_;
};

}  // namespace troupe::data
