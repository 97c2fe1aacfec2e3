// Symbolic gradients of scalar expressions.

#include <algorithm>
#include <numbers>

#include "kernels/expr/expression.h"

namespace troupe::expr {
namespace {

using ThreeExprs = std::array<Expr, 3>;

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
    case Primitive::kMax: {
      const Expr share = select(less(a, b), 0, select(less(b, a), 1, 0.5));  // Equals split it.
      return {d * share, d * (1 - share)};
    }
    case Primitive::kInput:
    case Primitive::kConstant:
    case Primitive::kLess: break;
  }
  // clang-format on
  return {};
}

}  // namespace

Expr Trace::with_slope(Expr y, Expr x, Expr (*slope)(Expr x, Expr y)) {
  // A copy, so that other uses of the same instruction keep their own slope.
  const Expr own{this, static_cast<int>(instructions_.size())};
  instructions_.push_back(instructions_[y.place]);
  slopes_.push_back({own.place, x.place, slope(x, own).place});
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
    if (const auto own = std::ranges::find(slopes_, place, &Slope::y); own != slopes_.end()) {
      add_term(own->x, sums[place] * Expr{this, own->slope});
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
