#pragma once

#include <vector>

#include "core/export/onnx_lowering.h"

namespace troupe::onnx {

/// A node that is being lowered.
struct OpSite {
  /// The tensor of an input. One that is not asked for is not computed.
  [[nodiscard]] Name input(std::size_t number) const { return lowering(in[number]); }

  Lowering& lowering;
  OnnxGraph& onnx;
  std::vector<Value> in;
  std::vector<Value> out;
};

/// The tensors of the node's outputs, without the last ones that only its gradient reads. Throws
/// InputError, which names the op, if ONNX has no form of it.
Names lower_op(const Op& op, const OpSite& site);

}  // namespace troupe::onnx
