#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "kernels/expr/expression.h"

namespace troupe::expr {

inline constexpr std::size_t kLongestFormula = 2000;

/// Records a formula such as `(1 - f) * h + f * gelu(x)`. It has numbers, names, + - * /, brackets,
/// the functions of functions.cc, and whole powers, as in `x^2`. A name may hold dots, as `gates.0`
/// does, and `named` gives its meaning. Throws InputError with the place of a fault.
Expr parse_formula(std::string_view text, Trace& trace,
                   const std::function<Expr(const std::string& name)>& named);

}  // namespace troupe::expr
