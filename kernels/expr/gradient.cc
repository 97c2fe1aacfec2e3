// Symbolic gradients of scalar expressions.

#include <algorithm>
#include <numbers>

#include "kernels/expr/expression.h"

namespace troupe::expr {
namespace {

using ThreeExprs = std::array<Expr, 3>;

/// Equals split it. It is selected rather than multiplied, so that an infinity stops here.
Expr through_max(Expr own, Expr other, Expr d) {
  return select(less(own, other), 0, select(less(other, own), d, d * 0.5));
}

/// The gradient by each operand of y = primitive(a, b, c), from that by y. A slope is written in
/// terms of y where it can be, so that the backward pass need not keep the operand.
ThreeExprs chain_rule(Primitive primitive, ThreeExprs operands, Expr y, Expr d) {
  const auto [a, b, c] = operands;
  // clang-format off
  switch (primitive) {
    case Primitive::kNegate: return {-d};
    case Primitive::kExp: return {d * y};
    case Primitive::kLog: return {d / a};
    case Primitive::kSqrt: return {d / (y + y)};
    case Primitive::kErf: return {d * (exp(-(a * a)) * (2 * std::numbers::inv_sqrtpi))};
    case Primitive::kSigmoid: return {d * (y * (1 - y))};
    case Primitive::kTanh: return {d * (1 - y * y)};
    case Primitive::kAdd: return {d, d};
    case Primitive::kSubtract: return {d, -d};
    case Primitive::kMultiply: return {d * b, d * a};
    case Primitive::kDivide: return {d / b, -(d / b * y)};
    case Primitive::kSelect: return {Expr(), select(a, d, 0), select(a, 0, d)};
    case Primitive::kMax: return {through_max(a, b, d), through_max(b, a, d)};
    case Primitive::kInput:
    case Primitive::kConstant:
    case Primitive::kLess: break;
  }
  // clang-format on
  return {};
}

}  // namespace

Expr Trace::with_gradient(Expr y, Expr x, Backward backward) {
  // A copy, so that other uses of the same instruction keep their own gradient.
  const Expr own{this, static_cast<int>(instructions_.size())};
  instructions_.push_back(instructions_[y.place]);
  own_gradients_.push_back({own.place, x.place, backward});
  return own;
}

Exprs Trace::gradient(const Exprs& outputs, const Exprs& d_outputs, const Exprs& inputs) {
  Exprs sums(instructions_.size());
  const auto add_term = [&](int place, Expr term) {
    if (term) sums[place] = sums[place] ? sums[place] + term : term;
  };
  for (std::size_t at = 0; at < outputs.size(); ++at) add_term(outputs[at].place, d_outputs[at]);

  for (int place = static_cast<int>(sums.size()) - 1; place >= 0; --place) {
    if (!sums[place]) continue;
    const auto own = std::ranges::find(own_gradients_, place, &OwnGradient::y);
    if (own != own_gradients_.end()) {
      add_term(own->x, own->backward(sums[place], {this, own->x}, {this, place}));
      continue;
    }
    const auto [primitive, of] = instructions_[place];
    const ThreeExprs terms = chain_rule(primitive, {{{this, of[0]}, {this, of[1]}, {this, of[2]}}},
                                        {this, place}, sums[place]);
    for (int at = 0; at < arity(primitive); ++at) add_term(of[at], terms[at]);
  }
  Exprs gradients;
  for (const Expr input : inputs) gradients.push_back(sums[input.place]);
  return gradients;
}

}  // namespace troupe::expr
