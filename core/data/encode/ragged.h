#pragma once

#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/raw_key.h"

namespace troupe::data {

/// The ids of one field for many examples.
struct Ragged {
  explicit Ragged(std::size_t depth) : offsets(depth, {0}) {}

  /// Where an example's ids start. That of the example after the last is their number.
  [[nodiscard]] Index start(Index example) const {
    for (const std::vector<Index>& level : offsets) example = level[example];
    return example;
  }

  /// Of the innermost sequences from this one on, or 0 if there are none.
  [[nodiscard]] Index longest(Index first = 0) const;

  [[nodiscard]] Ragged select(std::span<const Index> examples) const;
  /// Keeps the memory.
  void clear();

  /// For each level, outermost first: where each item of the level above starts, and the end.
  std::vector<std::vector<Index>> offsets;
  std::vector<Index> ids;
  // A field of keys has one for each id, and a field of numbers Field::width. Their ids are zeros.
  std::vector<RawKey> keys;
  std::vector<double> numbers;
};

}  // namespace troupe::data
