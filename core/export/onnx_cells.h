#pragma once

// All four built-in cells are ONNX's own LSTM and GRU, with their weights rearranged.

#include <optional>
#include <vector>

#include "core/export/onnx_lowering.h"
#include "core/ops/ops.h"

namespace troupe::onnx {

/// A built-in cell as it lies in a graph: its gates, and the products that lead to them.
struct Cell {
  /// left * weights + bias, which gives some gates side by side.
  struct Product {
    Value left;
    Value weights;
    bool transposed = false;
    Value bias;  ///< It may be null.
  };

  struct Run {
    Name outputs;  ///< h at every position.
    Names lasts;   ///< Each state after the last step.
  };

  /// The cell, if `h` is the new h of one.
  static std::optional<Cell> ending_in(Value h);

  /// Whether each state is carried from the cell's own result in the step before.
  [[nodiscard]] bool feeds_itself() const;

  /// The whole loop as one node, for a cell that feeds itself.
  Run lower_sequences(Lowering& lowering) const;
  /// One step as a node. Returns the states after it.
  Names lower_step(Lowering& lowering) const;

  Value x;
  std::vector<Value> before;  ///< h, and for an LSTM c.
  std::vector<Value> after;
  std::vector<Product> of_input;  ///< Together they give every gate, in Troupe's order.
  std::vector<Product> of_state;
  ops::GateOptions options;
  bool resets_product = false;  ///< Whether a GRU's reset comes after the state's product.
};

}  // namespace troupe::onnx
