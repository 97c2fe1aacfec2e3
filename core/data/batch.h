#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/data/dataset.h"
#include "core/tensor/layout.h"

namespace troupe::data {

struct FieldBatch {
  LayoutPtr layout;
  std::vector<Index> ids;
};

/// Some examples, ready for a graph. Aligned fields have the same layout object.
struct Batch {
  LayoutPtr examples;
  std::vector<FieldBatch> fields;
};

/// With `noise`, as in training, fields that have dropout lose some tokens to the unknown one.
Batch make_batch(const Dataset& dataset, std::span<const Index> examples,
                 std::optional<RandomKey> noise = std::nullopt);

/// Cuts examples into `count` pieces with about equal numbers of tokens. Pieces may be empty.
std::vector<std::vector<Index>> cut_by_tokens(const Dataset& dataset,
                                              std::span<const Index> examples, Index count);

struct BatchOptions {
  Index size = 1;
  bool sort_by_length = false;
};

/// Which examples each step trains on: a function of the seed and the step alone. Every epoch has
/// each example once.
class BatchOrder {
 public:
  BatchOrder(const Dataset& dataset, BatchOptions options, RandomKey seed);

  [[nodiscard]] Index steps_per_epoch() const { return ceil_div(dataset_.size(), options_.size); }

  /// Steps count from 1. The result lasts until the next call.
  std::span<const Index> examples(Index step);

 private:
  void arrange(Index epoch);

  const Dataset& dataset_;
  BatchOptions options_;
  RandomKey seed_;
  Index epoch_ = -1;
  std::vector<Index> order_;
  std::vector<std::span<const Index>> batches_;
};

}  // namespace troupe::data
