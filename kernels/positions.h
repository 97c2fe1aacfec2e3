#pragma once

// The arguments of the kernels of sinusoidal and rotary positions. See kernels.h for what all
// kernels promise.

#include <string_view>

#include "kernels/view.h"

namespace troupe::kernels {

/// A row is the sines of n angles and then their cosines. Angle i is position / base^(i / n). It is
/// found in float64, since float32 would blur it after some thousands of positions.
struct Sinusoids {
  static constexpr std::string_view kName = "sinusoids";
  const Index* positions = nullptr;  ///< [out.rows]
  double base = 0;
  View out;
};

/// Turns each pair of columns i and i + n of a head by angle i of its row.
struct Rotate {
  static constexpr std::string_view kName = "rotate";
  ConstView x;
  ConstView sinusoids;  ///< [rows, 2n], which is the width of a head.
  Index heads = 0;      ///< Any heads after these are copied.
  bool backward = false;
  View out;
};

}  // namespace troupe::kernels
