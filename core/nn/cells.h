#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/nn/scope.h"
#include "kernels/expr/activation.h"

namespace troupe::nn {

/// docs/layers.md gives the parameters and the step of each.
enum class CellKind : std::uint8_t { kLstm, kBasicLstm, kGru, kBasicGru };

struct CellOptions {
  CellKind kind = CellKind::kLstm;
  Index hidden = 0;
  Activation gate_activation = Activation::kSigmoid;
  Activation cell_activation = Activation::kTanh;
  double forget_bias = 1;  ///< Of the basic LSTM only.

  /// 2 for an LSTM (h, then c) and 1 for a GRU.
  [[nodiscard]] int state_count() const {
    return kind == CellKind::kLstm || kind == CellKind::kBasicLstm ? 2 : 1;
  }
};

/// One step: from an input and the states before it to the states after it, the first of which is
/// also the output. It is the same function inside a scan and stepped by hand.
using Cell = std::function<std::vector<Value>(Value x, std::span<const Value> states)>;

/// Declares the cell's parameters, with `suffix` at the end of their names.
Cell make_cell(Scope& scope, const CellOptions& options, Index input_size,
               const std::string& suffix = "");

}  // namespace troupe::nn
