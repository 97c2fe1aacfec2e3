#include "core/ops/checks.h"
#include "core/ops/formula_op.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

class Constant final : public Op {
 public:
  Constant(Type type, double value) : type_(type), value_(value) {}

  [[nodiscard]] std::string_view name() const override { return "constant"; }

  [[nodiscard]] std::shared_ptr<const Op> for_layout(LayoutId layout) const override {
    return std::make_shared<Constant>(type_.with_layout(layout), value_);
  }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> /*in*/) const override {
    check_real(graph, std::span(&type_, 1));
    return {type_};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& /*call*/) const override {
    return {};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(kernels::fill(call.out[0].view, value_));
  }

 private:
  Type type_;
  double value_;
};

/// A row that stood for every row takes the sum of their gradients.
Value gradient_for(Value input, Value gradient) {
  return input.type().layout == gradient.type().layout ? gradient : sum_rows(gradient);
}

std::vector<Value> add_gradient(const GradientCall& call, const FormulaOptions& /*options*/) {
  return {gradient_for(call.in[0], call.d_out[0]), gradient_for(call.in[1], call.d_out[0])};
}
const FormulaOp kAdd{"add", Formula::kAdd, {1, 1}, {1}, add_gradient, /*broadcasts=*/true};

std::vector<Value> multiply_gradient(const GradientCall& call, const FormulaOptions& /*options*/) {
  return {gradient_for(call.in[0], multiply(call.d_out[0], call.in[1])),
          gradient_for(call.in[1], multiply(call.d_out[0], call.in[0]))};
}
const FormulaOp kMultiply{"multiply", Formula::kMultiply, {1, 1},
                          {1},        multiply_gradient,  /*broadcasts=*/true};

std::vector<Value> scale_gradient(const GradientCall& call, const FormulaOptions& options) {
  return {scale(call.d_out[0], options.scalar)};
}
const FormulaOp kScale{"scale", Formula::kScale, {1}, {1}, scale_gradient};

const FormulaOp kActivateGradient{"activate_gradient", Formula::kActivateGradient, {1, 1}, {1}};
std::vector<Value> activate_gradient(const GradientCall& call, const FormulaOptions& options) {
  return kActivateGradient({call.d_out[0], call.out[0]}, options);
}
const FormulaOp kActivate{"activate", Formula::kActivate, {1}, {1}, activate_gradient};

}  // namespace

Value constant(Graph& graph, Type type, double value) {
  return graph.add(std::make_shared<Constant>(type, value), {}).front();
}

Value constant_row(Value like, double value) {
  return constant(like.graph(), like.type().with_layout(like.graph().fixed_layout(1)), value);
}

Value add(Value a, Value b) { return kAdd({a, b}).front(); }

Value multiply(Value a, Value b) { return kMultiply({a, b}).front(); }

Value scale(Value x, double factor) { return kScale({x}, {.scalar = factor}).front(); }

Value activate(Value x, Activation activation) {
  if (activation == Activation::kIdentity) return x;
  return kActivate({x}, {.activation = activation}).front();
}

}  // namespace troupe::ops
