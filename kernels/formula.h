#pragma once

#include <cstdint>

namespace troupe {

/// Each has a slope that follows from its output, so a backward pass need not keep the input.
enum class Activation : std::uint8_t { kIdentity, kSigmoid, kTanh, kRelu, kElu, kHardSigmoid };

/// The functions that the Pointwise kernel applies. math/formulas.inl.h gives the operands of each.
enum class Formula : std::uint8_t {
  kConstant,
  kScale,
  kAdd,
  kMultiply,
  kActivate,
  kActivateGradient,
  kLstm,
  kLstmGradient,
  kGru,
  kGruGradient,
  kGruReset,
  kGruResetGradient,
  kGruBlend,
  kGruBlendGradient,
};
inline constexpr int kFormulaCount = static_cast<int>(Formula::kGruBlendGradient) + 1;

struct FormulaOptions {
  double scalar = 0;                          ///< A constant, a factor, or an LSTM's forget bias.
  Activation activation = Activation::kTanh;  ///< In a cell, that of the candidate and the output.
  Activation gate = Activation::kSigmoid;
  bool candidate_second = false;  ///< An LSTM's gates lie as i, g, f, o rather than i, f, g, o.
};

}  // namespace troupe
