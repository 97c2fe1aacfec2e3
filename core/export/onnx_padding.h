#pragma once

// ONNX has no ragged tensors, so sequences are padded at their ends. A value is still a matrix,
// with a row for each position, padding included, and only the ops over sequences unfold it. The
// padding may hold anything, even NaN, so those ops select the real rows and never multiply by 0.

#include <string>

#include "core/export/onnx_graph.h"

namespace troupe::onnx {

/// A ragged level as N sequences of T positions.
struct Level {
  /// `values` is any input whose shape starts with `dimensions`, and `lengths` has all of those but
  /// the last.
  static Level of(OnnxGraph& onnx, Shape dimensions, const Name& values, const Name& lengths);

  /// With a position for the first of every `stride`.
  [[nodiscard]] Level strided(OnnxGraph& onnx, Index stride) const;

  /// [N, T, width] from a matrix.
  Name unfold(OnnxGraph& onnx, const Name& rows, Index width) const;

  Shape
      dimensions;  ///< As the interface shows it: the batch, and the T of each level down to this.
  Name sizes;      ///< Their values.
  Name count;      ///< N, as a vector of one number.
  Name extent;     ///< N and T.
  Name lengths;    ///< [N]
  Name is_filled;  ///< [N, 1], false for an empty sequence.
  Name is_real;    ///< [N, T, 1], false for padding.
  Name is_first;   ///< The same, true for at most one position of each.
  Name is_last;
};

}  // namespace troupe::onnx
