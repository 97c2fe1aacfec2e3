#pragma once

#include <span>
#include <string_view>

#include "kernels/expr/activation.h"
#include "kernels/expr/expression.h"

namespace troupe::expr {

/// A function that a formula can call.
struct NamedFunction {
  std::string_view name;
  int arity = 1;
  Expr (*body)(const Exprs& arguments) = nullptr;
};

std::span<const NamedFunction> named_functions();

/// Throws InputError if there is no such function, or it takes another number of arguments.
Expr call(std::string_view name, const Exprs& arguments);

inline Expr activate(Activation activation, Expr x) { return call(name_of(activation), {x}); }

}  // namespace troupe::expr
