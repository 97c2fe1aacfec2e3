#pragma once

#include <span>

#include "core/nn/scope.h"
#include "kernels/kernels.h"

namespace troupe::nn {

/// Parameters: weight [size, input], bias [size].
Value linear(Scope& scope, Value x, Index size, bool bias = true);

/// Parameters: weight and bias, which start as ones and zeros.
Value layer_norm(Scope& scope, Value x, double epsilon = 1e-5);

/// The poolings side by side in the order given, then dropout at `dropout * drop_factor`.
Value pool(const Scope& scope, Value x, std::span<const PoolKind> kinds, double dropout = 0,
           double drop_factor = 1);

}  // namespace troupe::nn
