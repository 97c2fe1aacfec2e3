#pragma once

// From a step's sums to its clipping and the decision to skip it, on the host or on a device.

#include <limits>
#include <span>
#include <string_view>

#include "kernels/view.h"

namespace troupe {

/// The ranks' agreement on a step's gradient, from its sums over the whole batch.
struct GradientSummary {
  double loss = 0;   ///< The mean over the loss terms.
  double norm = 0;   ///< Of the mean gradient, before clipping.
  double scale = 0;  ///< Turns the summed gradient into the clipped mean.
  bool finite = true;
};

/// `clip_norm` 0 means no clipping. A GPU runs this too, and gets the same bits.
constexpr GradientSummary summarize_gradient(double loss_sum, double terms, double norm_of_sum,
                                             double clip_norm) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const double mean = 1 / (terms < 1 ? 1 : terms);
  const double norm = norm_of_sum * mean;
  const double clip = clip_norm > 0 && norm > clip_norm ? clip_norm / norm : 1;
  return {.loss = loss_sum * mean,
          .norm = norm,
          .scale = mean * clip,
          .finite = -kLargest <= loss_sum && loss_sum <= kLargest && norm <= kLargest};
}

namespace kernels {

/// Sums the squares of each row in an order that its width alone decides, and the rows' sums
/// exactly. So it does not matter who holds which rows.
struct ExactSquares {
  static constexpr std::string_view kName = "exact_squares";
  std::span<const ConstView> matrices;  ///< On the host. They have one dtype.
  View digits;                          ///< One row of float64: the digits of an ExactSum.
};

/// The scale of a step's GradientSummary, or 0 if the step is not finite.
struct ClipFactor {
  static constexpr std::string_view kName = "clip_factor";
  /// One row of float64: the sum of the losses and that of the squares. The digits of ExactSquares
  /// may follow, whose value then becomes the second.
  View sums;
  double terms = 0;
  double clip_norm = 0;
  View factor;  ///< [1, 1] float64
};

}  // namespace kernels
}  // namespace troupe
