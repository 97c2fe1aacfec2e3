#pragma once

#include <span>

#include "core/base/exact_sum.h"
#include "core/config/train_options.h"
#include "kernels/device.h"

namespace troupe {

/// This rank's part of the square of a gradient's norm.
///
/// As a rule it grows on the device. In reproducible mode each row's squares are summed in a fixed
/// order on the host, and the rows' sums exactly, so it does not matter who holds which rows.
class GradientSquares {
 public:
  /// `on_device` is [1, 1] float64, and zero.
  GradientSquares(const config::TrainOptions& options, View on_device, Stream& stream)
      : is_exact_(options.is_reproducible()), on_device_(on_device), stream_(stream) {}

  [[nodiscard]] bool is_exact() const { return is_exact_; }

  /// If it is exact, these are whole rows of one parameter.
  void add(ConstView rows);

  [[nodiscard]] const ExactSum& exact_sum() const { return exact_sum_; }

 private:
  bool is_exact_;
  View on_device_;
  Stream& stream_;
  ExactSum exact_sum_;
};

}  // namespace troupe
