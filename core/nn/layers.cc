#include "core/nn/layers.h"

#include "core/ops/ops.h"

namespace troupe::nn {

Value linear(Scope& scope, Value x, Index size, bool bias) {
  const Value weight = scope.matrix("weight", size, x.type().width);
  return ops::linear(x, weight, bias ? scope.vector("bias", size, 0) : Value());
}

Value layer_norm(Scope& scope, Value x, double epsilon) {
  const Value weight = scope.vector("weight", x.type().width, 1);
  const Value bias = scope.vector("bias", x.type().width, 0);
  return ops::add(ops::multiply(ops::normalize(x, epsilon), weight), bias);
}

Value pool(const Scope& scope, Value x, std::span<const PoolKind> kinds, double dropout,
           double drop_factor) {
  std::vector<Value> pooled;
  for (const PoolKind kind : kinds) pooled.push_back(ops::pool(x, kind));
  return ops::dropout(ops::concat(pooled), dropout * drop_factor, scope.name());
}

}  // namespace troupe::nn
