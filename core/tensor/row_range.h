#pragma once

#include <algorithm>

#include "core/base/dtype.h"

namespace troupe {

/// Some rows of a matrix: `count` of them, `step` apart.
struct RowRange {
  static RowRange all(Index rows) { return {0, 1, rows}; }

  /// Every `parts`-th row, so that the common ids, which are the low ones, are spread evenly.
  static RowRange dealt(Index rows, Index part, Index parts) {
    return {part, parts, (rows + parts - 1 - part) / parts};
  }

  /// One of `parts` runs of about equal length.
  static RowRange cut(Index rows, Index part, Index parts) {
    return {rows * part / parts, 1, rows * (part + 1) / parts - rows * part / parts};
  }

  /// The matrix's row at a place in the range.
  [[nodiscard]] Index row(Index place) const { return first + place * step; }

  /// The inverse, or `count` for a row that is not in the range.
  [[nodiscard]] Index place_of(Index row) const {
    const bool is_inside = row >= first && (row - first) % step == 0 && row < this->row(count);
    return is_inside ? (row - first) / step : count;
  }

  /// How many of its rows are below this one.
  [[nodiscard]] Index places_below(Index row) const {
    return std::min(ceil_div(std::max<Index>(row - first, 0), step), count);
  }

  Index first = 0;
  Index step = 1;
  Index count = 0;
};

}  // namespace troupe
