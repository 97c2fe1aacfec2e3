#pragma once

#include <vector>

#include "core/nn/cells.h"
#include "core/ops/ops.h"

namespace troupe::nn {

struct RecurrentOptions {
  CellOptions cell;
  int layers = 1;
  bool bidirectional = false;
  bool reverse = false;  ///< The one direction runs from the end to the start.
  double dropout = 0;    ///< Between layers.
  ops::Mask mask = ops::Mask::kPerRow;
  /// For each of the cell's states, null for zeros or a value like `RecurrentOutputs::states`.
  std::vector<Value> initial;
};

struct RecurrentOutputs {
  Value sequence;  ///< The top layer's h at each position, forward before backward.
  Value last;      ///< The top layer's last h in each direction, a row for each sequence.
  /// For each of the cell's states, its last value in every layer and direction, side by side in
  /// PyTorch's order.
  std::vector<Value> states;
};

/// Runs cells over the innermost sequences of x. Parameters end in "_l0", "_l0_reverse", "_l1" ...
RecurrentOutputs recurrent(Scope& scope, Value x, const RecurrentOptions& options);

}  // namespace troupe::nn
