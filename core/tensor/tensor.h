#pragma once

#include <span>
#include <vector>

#include "kernels/device.h"

namespace troupe {

/// A matrix that owns its device memory, with no gaps between rows.
class Tensor {
 public:
  Tensor() = default;
  /// The content is undefined.
  Tensor(Device& device, DType dtype, Index rows, Index cols);

  static Tensor zeros(Stream& stream, DType dtype, Index rows, Index cols);

  /// Changes the number of rows and loses the content. Memory only grows, so a tensor that is
  /// resized on every step soon stops allocating.
  void resize(Index rows);

  /// Adds a row of undefined content, and keeps the others.
  void add_row();

  [[nodiscard]] View view() { return view_; }
  [[nodiscard]] ConstView view() const { return view_; }

 private:
  Device* device_ = nullptr;
  Memory memory_;
  Index capacity_ = 0;  ///< In rows.
  View view_;
};

/// The view's values, row after row, widened to double.
std::vector<double> read_values(Stream& stream, ConstView view);

/// Fills the view from values that run row after row, rounding them to its dtype.
void write_values(Stream& stream, std::span<const double> values, View view);

/// Of rows in host memory, with no gaps.
bool is_finite(ConstView rows);
/// For such rows that are about to be saved under this name.
void check_finite(ConstView rows, std::string_view name);

}  // namespace troupe
