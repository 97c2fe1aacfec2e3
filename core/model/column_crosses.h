#pragma once

#include <span>
#include <vector>

#include "core/base/dtype.h"

namespace troupe {

/// Hashes pairs of columns' ids into the rows of one table. The hash is plain enough for an ONNX
/// graph, and saved models depend on it.
struct ColumnCrosses {
  static constexpr Index kLeftFactor = 2'038'074'743;
  static constexpr Index kRightFactor = 1'190'494'759;

  /// Each column with itself, then with the next, then with the one after that, up to `most` pairs.
  ColumnCrosses(Index columns, Index most, Index bucket_count);

  [[nodiscard]] Index size() const { return std::ssize(left); }
  /// From a row of ids for each example, a row of buckets.
  [[nodiscard]] std::vector<Index> hash(std::span<const Index> ids, Index columns) const;

  Index buckets;
  // A pair's bucket is (left id * kLeftFactor + right id * kRightFactor + offset) % buckets.
  std::vector<Index> left;
  std::vector<Index> right;
  std::vector<Index> offsets;
};

}  // namespace troupe
