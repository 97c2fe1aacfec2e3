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

struct FormulaOptions {
  double scalar = 0;                          ///< A constant, a factor, or an LSTM's forget bias.
  Activation activation = Activation::kTanh;  ///< In a cell, that of the candidate and the output.
  Activation gate = Activation::kSigmoid;
  bool candidate_second = false;  ///< An LSTM's gates lie as i, g, f, o rather than i, f, g, o.
};

enum class UpdateRule : std::uint8_t { kSgd, kMomentum, kAdagrad, kRowAdagrad, kAdam };

/// The numbers of one update: weight = weight * keep - rate * direction(gradient * gradient_scale).
struct UpdateFactors {
  double keep = 1;
  double rate = 0;
  double gradient_scale = 1;
  double first_decay = 0;        ///< Momentum, or Adam's beta 1.
  double second_decay = 0;       ///< Adam's beta 2.
  double second_correction = 1;  ///< 1 / (1 - beta2^step). The first moment's is part of `rate`.
  double epsilon = 0;
};

}  // namespace troupe
