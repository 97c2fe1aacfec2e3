#pragma once

// The arguments of the kernels of layer norm and RMS norm, each with its scale and shift. See
// kernels.h for what all kernels promise.

#include <string_view>

#include "kernels/view.h"

namespace troupe::kernels {

/// out = (x - mean) / sqrt(the mean of (x - mean)^2 + epsilon) * weight + bias, for each row.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  ConstView x;
  ConstView weight;  ///< One row.
  ConstView bias;    ///< One row, or without data.
  double epsilon = 0;
  bool centers = true;  ///< Otherwise the mean is taken to be 0, which makes it an RMS norm.
  View out;
  View moments;  ///< [rows, 2]: the mean, and 1 over the deviation.
};

struct LayerNormGradient {
  static constexpr std::string_view kName = "layer_norm_gradient";
  ConstView d_out;
  ConstView x;
  ConstView moments;
  ConstView weight;
  bool centers = true;
  View d_x;
};

struct LayerNormWeightGradient {
  static constexpr std::string_view kName = "layer_norm_weight_gradient";
  ConstView d_out;
  ConstView x;
  ConstView moments;
  View d_weight;
  View d_bias;
};

}  // namespace troupe::kernels
