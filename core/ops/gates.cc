// The last output of each op holds what its gradient needs, and goes nowhere else.

#include "core/ops/formula_op.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

const FormulaOp kLstmGradient{"lstm_gates_gradient", Formula::kLstmGradient, {1, 1, 5, 1}, {4, 1}};
std::vector<Value> lstm_gradient(const GradientCall& call, const FormulaOptions& options) {
  return kLstmGradient({call.d_out[0], call.d_out[1], call.out.back(), call.in.back()}, options);
}
const FormulaOp kLstm{"lstm_gates", Formula::kLstm, {4, 1}, {1, 1, 5}, lstm_gradient};

const FormulaOp kGruGradient{"gru_gates_gradient", Formula::kGruGradient, {1, 4, 1}, {3, 3, 1}};
std::vector<Value> gru_gradient(const GradientCall& call, const FormulaOptions& options) {
  return kGruGradient({call.d_out[0], call.out.back(), call.in.back()}, options);
}
const FormulaOp kGru{"gru_gates", Formula::kGru, {3, 3, 1}, {1, 4}, gru_gradient};

const FormulaOp kResetGradient{
    "gru_reset_gradient", Formula::kGruResetGradient, {1, 1, 1, 1, 1}, {2, 1}};
std::vector<Value> reset_gradient(const GradientCall& call, const FormulaOptions& options) {
  return kResetGradient(
      {call.d_out[0], call.d_out[1], call.out[1], call.out.back(), call.in.back()}, options);
}
const FormulaOp kReset{"gru_reset", Formula::kGruReset, {2, 1}, {1, 1, 1}, reset_gradient};

const FormulaOp kBlendGradient{
    "gru_blend_gradient", Formula::kGruBlendGradient, {1, 1, 1, 1}, {1, 1, 1}};
std::vector<Value> blend_gradient(const GradientCall& call, const FormulaOptions& options) {
  return kBlendGradient({call.d_out[0], call.out.back(), call.in[1], call.in.back()}, options);
}
const FormulaOp kBlend{"gru_blend", Formula::kGruBlend, {1, 1, 1}, {1, 1}, blend_gradient};

}  // namespace

LstmState lstm_gates(Value gates, Value c, const FormulaOptions& options) {
  const std::vector<Value> out = kLstm({gates, c}, options);
  return {.h = out[0], .c = out[1]};
}

Value gru_gates(Value input_product, Value state_product, Value h, const FormulaOptions& options) {
  return kGru({input_product, state_product, h}, options).front();
}

GruReset gru_reset(Value gates, Value h, const FormulaOptions& options) {
  const std::vector<Value> out = kReset({gates, h}, options);
  return {.reset_h = out[0], .update = out[1]};
}

Value gru_blend(Value candidate, Value update, Value h, const FormulaOptions& options) {
  return kBlend({candidate, update, h}, options).front();
}

}  // namespace troupe::ops
