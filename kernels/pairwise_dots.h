#pragma once

// The arguments of the kernels of pairwise dot products. See kernels.h for what all kernels
// promise.

#include <algorithm>
#include <string_view>

#include "kernels/view.h"

namespace troupe::kernels {

/// The column of two different vectors' product. The pairs are (1, 0), (2, 0), (2, 1), (3, 0), ...
constexpr Index column_of_pair(Index one, Index other) {
  const Index later = std::max(one, other);
  return later * (later - 1) / 2 + std::min(one, other);
}

/// A row of x is n vectors of `dim` side by side.
struct PairwiseDots {
  static constexpr std::string_view kName = "pairwise_dots";
  ConstView x;
  Index dim = 0;
  View out;  ///< [rows, n (n - 1) / 2]
};

struct PairwiseDotsGradient {
  static constexpr std::string_view kName = "pairwise_dots_gradient";
  ConstView d_out;
  ConstView x;
  Index dim = 0;
  View d_x;
};

}  // namespace troupe::kernels
