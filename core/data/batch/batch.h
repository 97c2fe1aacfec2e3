#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/data/encode/dataset.h"
#include "core/tensor/layout.h"

namespace troupe::data {

struct FieldBatch {
  LayoutPtr layout;
  std::vector<Index> ids;
  std::vector<Index> previous;  ///< Of a generated field, the token before each.
  std::vector<RawKey> keys;     ///< See Ragged, as for the numbers.
  std::vector<double> numbers;
};

/// Some examples, or a window of some streams, ready for a graph. Aligned fields have the same
/// layout object.
struct Batch {
  LayoutPtr examples;
  std::vector<FieldBatch> fields;
  Index example_count = 0;  ///< In a window, the lines that end in it.
  bool continues = false;   ///< Each row goes on where that of the batch before stopped.
};

/// With `noise`, as in training, fields that have dropout lose some tokens to the unknown one.
Batch make_batch(const Dataset& dataset, std::span<const Index> examples,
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
