#pragma once

// Scalar expressions. Arithmetic on `Expr` records instructions in a `Trace`, which then gives
// them out as a `Function`:
//
//     Trace trace;
//     const Expr x = trace.input();
//     const Function silu = trace.function({x}, {x * sigmoid(x)});

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/expr/primitive.h"

namespace troupe::expr {

inline constexpr int kPrimitiveCount = static_cast<int>(Primitive::kSelect) + 1;

/// As in the enumerator, without its k.
constexpr std::string_view name_of(Primitive primitive) {
  constexpr std::array<std::string_view, kPrimitiveCount> kNames{
      "Input", "Constant", "Negate",   "Exp",      "Log",    "Sqrt", "Erf",  "Sigmoid",
      "Tanh",  "Add",      "Subtract", "Multiply", "Divide", "Max",  "Less", "Select"};
  return kNames.at(static_cast<std::size_t>(primitive));
}

constexpr int arity(Primitive primitive) {
  if (primitive < Primitive::kNegate) return 0;
  if (primitive < Primitive::kAdd) return 1;
  return primitive < Primitive::kSelect ? 2 : 3;
}

struct Instruction {
  Primitive primitive{};
  /// The places of earlier instructions. The first is an input's number, or a constant's.
  std::array<int, 3> operands{};

  bool operator==(const Instruction&) const = default;
};

/// Some scalars as a function of others, in SSA form. Every instruction is needed, so an input that
/// nothing reads has none.
struct Function {
  std::vector<Instruction> instructions;
  std::vector<int> outputs;  ///< The instruction that gives each.
  /// Kept apart, so that functions that differ only in these share their compiled code.
  std::vector<double> constants;
  int input_count = 0;

  /// For an interpreter, the register of each instruction's result. Constants and outputs keep
  /// theirs to the end.
  std::vector<int> registers;
  int register_count = 0;
  /// Equal in functions that differ only in their constants, and in no others.
  std::string shape;

  bool operator==(const Function& other) const {
    return shape == other.shape && constants == other.constants;
  }
};

/// Such as "t0 = Exp(x1); t1 = Add(x0, t0); -> t1".
std::string to_string(const Function& function);

class Trace;

/// An instruction of a trace. The default is null.
struct Expr {
  Trace* trace = nullptr;
  int place = 0;

  explicit operator bool() const { return trace != nullptr; }
  bool operator==(const Expr&) const = default;
};

using Exprs = std::vector<Expr>;

/// Records instructions, an equal one only once.
class Trace {
 public:
  Trace() = default;
  Trace(Trace&&) = delete;  // Expressions point to it.

  /// A new one on every call.
  Expr input();
  Exprs inputs(int count);
  Expr constant(double value);
  Expr apply(Primitive primitive, Expr a, Expr b = {}, Expr c = {});
  /// Records a function's instructions again. An input that it does not read may be null.
  Exprs call(const Function& function, const Exprs& inputs);

  /// The gradient by x, from that by y.
  using Backward = Expr (*)(Expr d_y, Expr x, Expr y);
  /// The value of y, which depends on x alone, with a gradient of its own in place of what its
  /// instructions would give.
  Expr with_gradient(Expr y, Expr x, Backward backward);
  /// Reverse mode: records the gradient by each input, which is null where it is zero.
  Exprs gradient(const Exprs& outputs, const Exprs& d_outputs, const Exprs& inputs);

  /// By place: whether the outputs need the instruction, if the inputs are given.
  [[nodiscard]] std::vector<bool> needed(const Exprs& inputs, const Exprs& outputs) const;
  /// Any expression may be one of the inputs, and is then not computed.
  [[nodiscard]] Function function(const Exprs& inputs, const Exprs& outputs) const;

  [[nodiscard]] Primitive primitive_at(int place) const { return instructions_[place].primitive; }

 private:
  struct OwnGradient {
    int y = 0;
    int x = 0;
    Backward backward = nullptr;
  };

  Expr record(const Instruction& instruction);

  std::vector<Instruction> instructions_;
  std::vector<double> constants_;
  std::vector<OwnGradient> own_gradients_;
  int input_count_ = 0;
};

/// An expression, or a number beside one.
struct Term {
  // NOLINTBEGIN(google-explicit-constructor): so that formulas read as they are written.
  Term(Expr given) : expr(given) {}
  Term(double given) : number(given) {}
  // NOLINTEND(google-explicit-constructor)

  Expr expr;
  double number = 0;
};

/// One of the operands must be an expression.
Expr apply(Primitive primitive, Term a, Term b);

inline Expr operator-(Expr x) { return x.trace->apply(Primitive::kNegate, x); }
inline Expr operator+(Term a, Term b) { return apply(Primitive::kAdd, a, b); }
inline Expr operator-(Term a, Term b) { return apply(Primitive::kSubtract, a, b); }
inline Expr operator*(Term a, Term b) { return apply(Primitive::kMultiply, a, b); }
inline Expr operator/(Term a, Term b) { return apply(Primitive::kDivide, a, b); }
inline Expr max(Term a, Term b) { return apply(Primitive::kMax, a, b); }
inline Expr less(Term a, Term b) { return apply(Primitive::kLess, a, b); }
inline Expr exp(Expr x) { return x.trace->apply(Primitive::kExp, x); }
inline Expr log(Expr x) { return x.trace->apply(Primitive::kLog, x); }
inline Expr sqrt(Expr x) { return x.trace->apply(Primitive::kSqrt, x); }
inline Expr erf(Expr x) { return x.trace->apply(Primitive::kErf, x); }
inline Expr sigmoid(Expr x) { return x.trace->apply(Primitive::kSigmoid, x); }
inline Expr tanh(Expr x) { return x.trace->apply(Primitive::kTanh, x); }
Expr select(Expr condition, Term yes, Term no);

}  // namespace troupe::expr
