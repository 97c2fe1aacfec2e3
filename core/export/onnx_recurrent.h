#pragma once

// All four built-in cells are ONNX's own LSTM and GRU, with their weights rearranged.

#include <functional>

#include "core/config/config.pb.h"
#include "core/export/onnx_inputs.h"
#include "core/nn/cells.h"
#include "kernels/view.h"

namespace troupe::onnx {

/// An activation as ONNX has it, both as an operator and inside a recurrent one.
struct OnnxActivation {
  static OnnxActivation of(config::Activation activation);

  std::string type;
  std::optional<float> alpha;
  std::optional<float> beta;
};

struct CellForm {
  /// From a config's Recurrent or RecurrentStep.
  template <class Options>
  static CellForm of(const Options& options, bool is_lstm, Index hidden) {
    return {is_lstm,
            options.form() == config::BASIC,
            hidden,
            options.gate_activation(),
            options.cell_activation(),
            static_cast<float>(options.has_forget_bias() ? options.forget_bias()
                                                         : nn::CellOptions().forget_bias)};
  }

  bool is_lstm = false;
  bool is_basic = false;
  Index hidden = 0;
  config::Activation gate{};
  config::Activation cell{};
  float forget_bias = 0;
};

/// One layer of a recurrent stack.
struct RecurrentPass {
  CellForm form;
  std::vector<std::string> suffixes;  ///< Of the parameters, for each direction.
  bool is_reverse = false;
  std::function<ConstView(const std::string& role, const std::string& suffix)> parameter;
};

/// `x` is [T, N, input], and each of the `states` [N, directions * hidden]. `lengths`, as int32 and
/// at least 1, may be empty. Returns the outputs as [T, directions, N, hidden], then the last
/// states in the shape of the first. The weights go to `model`, which may be `graph`.
std::vector<Name> add_recurrent(OnnxGraph& graph, OnnxGraph& model, const RecurrentPass& pass,
                                const Name& x, const Name& lengths,
                                const std::vector<Name>& states);

}  // namespace troupe::onnx
