#include "core/nn/layers.h"

#include <array>

#include "core/ops/checks.h"
#include "core/ops/layer_norm.h"

namespace troupe::nn {

Value linear(Scope& scope, Value x, Index size, bool bias) {
  const Value weight = scope.matrix("weight", size, x.type().width);
  return ops::linear(x, weight, bias ? scope.vector("bias", size, 0) : Value());
}

Value layer_norm(Scope& scope, Value x, double epsilon) {
  const Value weight = scope.vector("weight", x.type().width, 1);
  const Value bias = scope.vector("bias", x.type().width, 0);
  // In a recurrent step, the scale and the shift fuse with the gates that follow them.
  if (x.graph().layout(x.type().layout).origin == LayoutInfo::Origin::kPacked) {
    return ops::add(ops::multiply(ops::normalize(x, epsilon), weight), bias);
  }
  return ops::layer_norm(x, weight, bias, epsilon);
}

Value pool(const Scope& scope, Value x, std::span<const PoolKind> kinds, double dropout,
           double drop_factor) {
  std::vector<Value> pooled;
  for (const PoolKind kind : kinds) pooled.push_back(ops::pool(x, kind));
  return ops::dropout(ops::concat(pooled), dropout * drop_factor, scope.name());
}

Value weigh_rows(Value x, Value weights) {
  const Graph& graph = x.graph();
  if (weights.type().width != 1 || weights.type().layout != x.type().layout) {
    throw InputError("each row of {} needs one weight, but the weights are {}",
                     graph.describe(x.type()), graph.describe(weights.type()));
  }
  return ops::formula("x * weights", {{"x", x}, {"weights", weights}});
}

Value logistic_scores(Scope& scope, Value x) {
  const Value score = linear(scope, x, 1);
  return ops::concat(std::array{ops::constant(x.graph(), score.type(), 0), score});
}

Value attention(Scope& scope, Value query, Value memory, AttentionKind kind, Index hidden) {
  check_sequences(memory.graph(), memory.type());
  const Index query_width = query.type().width;
  const Index memory_width = memory.type().width;
  if (kind == AttentionKind::kDot) return ops::attend(query, memory, memory);
  if (kind == AttentionKind::kGeneral) {
    return ops::attend(
        query, ops::linear(memory, scope.matrix("weight", query_width, memory_width)), memory);
  }
  const Value key_weight = scope.matrix("key_weight", hidden, memory_width);
  const Value keys = ops::linear(memory, key_weight, scope.vector("bias", hidden, 0));
  const Value queries = ops::linear(query, scope.matrix("query_weight", hidden, query_width));
  return ops::attend(queries, keys, memory, scope.matrix("scorer", 1, hidden));
}

Value sampled_cross_entropy(Value x, const SampledTargets& targets,
                            const ops::SampledClasses& samples) {
  const Value scores = ops::sum_columns(ops::multiply(x, targets.rows));
  return ops::softmax_cross_entropy(ops::sampled_logits(x, targets.ids, scores, samples),
                                    targets.zeros);
}

}  // namespace troupe::nn
