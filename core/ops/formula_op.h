#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "core/graph/op.h"
#include "kernels/formula.h"

namespace troupe {

/// An op that is one launch of the Pointwise kernel. Its inputs and outputs are each some blocks of
/// columns side by side, all of one width, and the blocks in order are the formula's operands.
struct FormulaOp {
  std::string_view name;
  Formula formula;
  std::initializer_list<int> input_blocks;
  std::initializer_list<int> output_blocks;
  /// See Op::differentiate. Null for an op that is itself a gradient.
  std::vector<Value> (*gradient)(const GradientCall& call, const FormulaOptions& options) = nullptr;
  /// Whether a single row may stand for all rows of an input.
  bool broadcasts = false;

  /// Adds a node, which refers to this object.
  std::vector<Value> operator()(std::initializer_list<Value> inputs,
                                const FormulaOptions& options = {}) const;
};

}  // namespace troupe
