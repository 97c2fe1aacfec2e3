#pragma once

// Each op checks its operands and adds a node to their graph. Where an op works row by row, an
// operand of one row stands for as many as the others have.

#include <troupe/graph.h>

namespace troupe::api {

// Element by element.

Expr operator+(const Operand& a, const Operand& b);
Expr operator-(const Operand& a, const Operand& b);
Expr operator*(const Operand& a, const Operand& b);
Expr operator+(const Operand& x, double term);
Expr operator*(const Operand& x, double factor);

inline Expr operator-(const Operand& x) { return x * -1.0; }
inline Expr operator+(double term, const Operand& x) { return x + term; }
inline Expr operator-(const Operand& x, double term) { return x + -term; }
Expr operator-(double term, const Operand& x);
inline Expr operator*(double factor, const Operand& x) { return x * factor; }
inline Expr operator/(const Operand& x, double divisor) { return x * (1 / divisor); }

enum class Activation : std::uint8_t { kIdentity, kSigmoid, kTanh, kRelu, kElu, kHardSigmoid };

Expr activate(const Operand& x, Activation activation);
inline Expr sigmoid(const Operand& x) { return activate(x, Activation::kSigmoid); }
inline Expr tanh(const Operand& x) { return activate(x, Activation::kTanh); }
inline Expr relu(const Operand& x) { return activate(x, Activation::kRelu); }

/// A name in a formula, and its value.
struct NamedOperand {
  std::string_view name;
  Operand value;
};

/// Any element-wise math, as in a config's formula layer:
///
///     formula("(1 - f) * h + f * gelu(x)", {{"f", gate}, {"h", state}, {"x", input}})
///
/// Here, and in the functions below, an operand of one column stands for every column too.
Expr formula(std::string_view text, const std::vector<NamedOperand>& values);

inline Expr abs(const Operand& x) { return formula("abs(x)", {{"x", x}}); }
inline Expr exp(const Operand& x) { return formula("exp(x)", {{"x", x}}); }
inline Expr log(const Operand& x) { return formula("log(x)", {{"x", x}}); }
inline Expr sqrt(const Operand& x) { return formula("sqrt(x)", {{"x", x}}); }
inline Expr gelu(const Operand& x) { return formula("gelu(x)", {{"x", x}}); }
inline Expr silu(const Operand& x) { return formula("silu(x)", {{"x", x}}); }
inline Expr softplus(const Operand& x) { return formula("softplus(x)", {{"x", x}}); }
inline Expr min(const Operand& a, const Operand& b) {
  return formula("min(a, b)", {{"a", a}, {"b", b}});
}
inline Expr max(const Operand& a, const Operand& b) {
  return formula("max(a, b)", {{"a", a}, {"b", b}});
}
inline Expr operator/(const Operand& a, const Operand& b) {
  return formula("a / b", {{"a", a}, {"b", b}});
}
Expr min(const Operand& x, double bound);
Expr max(const Operand& x, double bound);
Expr operator/(double dividend, const Operand& x);

/// In a trainer's graph, zeroes a share `rate` of x and scales the rest up.
Expr dropout(const Operand& x, double rate);

// Row by row.

/// x * transpose(weights) + addend, with weights [out, in].
Expr linear(const Operand& x, const Operand& weights);
Expr linear(const Operand& x, const Operand& weights, const Operand& addend);
/// x * weights, with weights [in, out].
Expr matmul(const Operand& x, const Operand& weights);
/// One column.
Expr dot(const Operand& a, const Operand& b);
/// One column: the cosine of the angle between two rows, or 0 if one is all zeros.
Expr cosine(const Operand& a, const Operand& b);
/// Gives each row mean 0 and variance 1.
Expr normalize(const Operand& x, double epsilon = 1e-5);
/// Each row's exponentials, divided by their sum.
Expr softmax(const Operand& x);

/// The loss of each row of scores, which has a target each.
Expr softmax_cross_entropy(const Operand& scores, const Ids& targets);

// Shapes. Splitting and taking rows copy nothing.

/// Side by side.
Expr concat(const std::vector<Expr>& parts, Where where = Where::current());
std::vector<Expr> split(const Operand& x, const std::vector<Index>& widths);

namespace detail {
/// `widths` is room for those of the parts.
void split_evenly(const Operand& x, std::span<Index> widths, std::span<Expr> parts);
}  // namespace detail

/// Into parts of one width, as in `auto [i, o, u] = split<3>(gates)`.
template <std::size_t kParts>
std::array<Expr, kParts> split(const Operand& x) {
  static_assert(kParts > 0);
  std::array<Expr, kParts> parts;
  std::array<Index, kParts> widths{};
  detail::split_evenly(x, widths, parts);
  return parts;
}

/// One below another.
Expr stack(const std::vector<Expr>& parts, Where where = Where::current());
Expr rows(const Operand& x, Index first, Index count);
inline Expr row(const Operand& x, Index number) { return rows(x, number, 1); }

// Over the rows of a sequence.

enum class Pooling : std::uint8_t { kSum, kMean, kMax, kFirst, kLast };

/// One row. A sequence without rows gives zeros.
Expr pool(const Operand& sequence, Pooling kind);
/// One row, the sum of all rows of all parts.
Expr sum(const std::vector<Expr>& parts, Where where = Where::current());

/// For each query, the mean of the values, weighted by the softmax of its dot products with the
/// keys.
Expr attend(const Operand& queries, const Operand& keys, const Operand& values);

}  // namespace troupe::api
