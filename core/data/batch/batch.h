#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/data/encode/dataset.h"
#include "core/tensor/layout.h"

namespace troupe::data {

struct FieldBatch {
  /// Of one of its innermost sequences.
  [[nodiscard]] std::span<const Index> ids_of(Index sequence) const {
    const std::span<const Index> offsets = layout->offsets();
    return std::span(ids).subspan(offsets[sequence], offsets[sequence + 1] - offsets[sequence]);
  }

  LayoutPtr layout;
  std::vector<Index> ids;
  std::vector<Index> previous;  ///< Of a generated field, the token before each.
  std::vector<RawKey> keys;     ///< See Ragged. Of a keyed field, those of `previous`.
  std::vector<double> numbers;
};

/// Some examples, or a window of some streams, ready for a graph. Aligned fields have the same
/// layout object.
struct Batch {
  LayoutPtr examples;
  std::vector<FieldBatch> fields;
  Index example_count = 0;  ///< In a window, the lines that end in it.
  bool continues = false;   ///< Each row goes on where that of the batch before stopped.
  Index skipped_items = 0;  ///< See Field::skips_unknown.
};

/// With `noise`, as in training, fields that have dropout lose some tokens to the unknown one.
/// An example's noise follows from its place in the data set plus `first_number`.
Batch make_batch(const Dataset& dataset, std::span<const Index> examples,
                 std::optional<RandomKey> noise = std::nullopt, Index first_number = 0);

/// What an item tower reads: for each item of the catalog, an example whose one position is shown
/// that item and its features. The other fields have no layout.
Batch make_item_batch(const Encoding& encoding, std::span<const Index> items,
                      std::optional<RandomKey> noise = std::nullopt);

/// Running text, cut into `streams` stretches of equal length that are read side by side.
struct Window {
  Index streams = 1;
  Index length = 1;
  Index number = 0;  ///< From 0.
};

/// One window of some of the streams. The data set has one field, which is generated.
Batch make_window(const Dataset& dataset, Window window, std::span<const Index> streams,
                  std::optional<RandomKey> noise);

}  // namespace troupe::data
