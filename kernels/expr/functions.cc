// A function that is added here runs on every device, has a gradient, and exports to ONNX. Each
// carries NaN through, so that a diverged step is noticed.

#include "kernels/expr/functions.h"

#include <algorithm>
#include <numbers>

#include "core/base/error.h"
#include "core/base/suggest.h"

namespace troupe::expr {
namespace {

Expr identity(Expr x) { return x; }
Expr abs(Expr x) { return max(x, -x); }
Expr min(Expr a, Expr b) { return -max(-a, -b); }
Expr larger(Expr a, Expr b) { return max(a, b); }

// Its slope at 0 is 0, as in PyTorch, where that of max(x, 0) is a half.
Expr relu(Expr x) {
  return x.trace->with_gradient(max(0, x), x,
                                [](Expr d, Expr /*x*/, Expr y) { return select(y, d, 0); });
}

Expr elu(Expr x) {
  const auto backward = [](Expr d, Expr /*x*/, Expr y) { return select(-y, d * (y + 1), d); };
  return x.trace->with_gradient(select(-x, exp(x) - 1, x), x, backward);
}

Expr hard_sigmoid(Expr x) {
  const auto backward = [](Expr d, Expr /*x*/, Expr y) {
    return select(y * (1 - y), d * (1.0 / 6), 0);
  };
  return x.trace->with_gradient(select(less(x, -3), 0, select(less(3, x), 1, x * (1.0 / 6) + 0.5)),
                                x, backward);
}

/// The exact form, and not the one with tanh.
Expr gelu(Expr x) { return x * 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); }

Expr silu(Expr x) { return x * sigmoid(x); }

// Written so that no exponential overflows.
Expr softplus(Expr x) {
  return x.trace->with_gradient(max(0, x) + log(1 + exp(-abs(x))), x,
                                [](Expr d, Expr at, Expr /*y*/) { return d * sigmoid(at); });
}

template <Expr (*kBody)(Expr)>
constexpr NamedFunction of_one(std::string_view name) {
  return {name, 1, [](const Exprs& x) { return kBody(x[0]); }};
}

template <Expr (*kBody)(Expr, Expr)>
constexpr NamedFunction of_two(std::string_view name) {
  return {name, 2, [](const Exprs& x) { return kBody(x[0], x[1]); }};
}

constexpr std::array kFunctions{
    of_one<abs>("abs"),           of_one<elu>("elu"),
    of_one<erf>("erf"),           of_one<exp>("exp"),
    of_one<gelu>("gelu"),         of_one<hard_sigmoid>("hard_sigmoid"),
    of_one<identity>("identity"), of_one<log>("log"),
    of_two<larger>("max"),        of_two<min>("min"),
    of_one<relu>("relu"),         of_one<sigmoid>("sigmoid"),
    of_one<silu>("silu"),         of_one<softplus>("softplus"),
    of_one<sqrt>("sqrt"),         of_one<tanh>("tanh"),
};

}  // namespace

std::span<const NamedFunction> named_functions() { return kFunctions; }

Expr call(std::string_view name, const Exprs& arguments) {
  const auto* found = std::ranges::find(kFunctions, name, &NamedFunction::name);
  if (found == kFunctions.end()) {
    std::vector<std::string> known;
    for (const NamedFunction& function : kFunctions) known.emplace_back(function.name);
    throw InputError("there is no function '{}'; {}", name, suggest(name, known));
  }
  if (std::ssize(arguments) != found->arity) {
    throw InputError("{} takes {} argument{}, but has {}", name, found->arity,
                     found->arity == 1 ? "" : "s", arguments.size());
  }
  return found->body(arguments);
}

}  // namespace troupe::expr
