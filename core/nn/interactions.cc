#include "core/nn/interactions.h"

#include <array>

#include "core/nn/layers.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/ops/pairwise_dots.h"

namespace troupe::nn {
namespace {

/// By halves, so that the graph grows only with the logarithm of their number.
Value sum_of_vectors(Value x, Index dim) {
  const Index count = x.type().width / dim;
  if (count == 1) return x;
  std::vector<Index> widths(2, count / 2 * dim);
  if (count % 2 == 1) widths.push_back(dim);
  const std::vector<Value> parts = ops::split(x, widths);
  const Value sum = sum_of_vectors(ops::add(parts[0], parts[1]), dim);
  return count % 2 == 1 ? ops::add(sum, parts[2]) : sum;
}

}  // namespace

Value mlp(Scope& scope, Value x, const MlpOptions& options, const std::string& suffix) {
  for (int layer = 0; const Index size : options.sizes) {
    const std::string own = fmt::format("_l{}{}", layer++, suffix);
    const Value weight = scope.matrix("weight", size, x.type().width, own);
    x = ops::activate(ops::linear(x, weight, scope.vector("bias", size, 0, own)),
                      options.activation);
    x = ops::dropout(x, options.dropout, scope.name() + own);
  }
  return x;
}

Value bi_interaction(Value x, Index dim) {
  ops::check_vectors(x.graph(), x.type(), dim);
  return ops::formula(
      "(sum * sum - squares) / 2",
      {{"sum", sum_of_vectors(x, dim)}, {"squares", sum_of_vectors(ops::multiply(x, x), dim)}});
}

Value cross_network(Scope& scope, Value x0, Index layers, Index rank) {
  const Index width = x0.type().width;
  Value x = x0;
  for (Index layer = 0; layer < layers; ++layer) {
    const std::string own = fmt::format("_l{}", layer);
    const Value narrow = rank == 0 ? x : ops::linear(x, scope.matrix("down", rank, width, own));
    const Value weight = scope.matrix("weight", width, narrow.type().width, own);
    const Value mixed = ops::linear(narrow, weight, scope.vector("bias", width, 0, own));
    x = ops::formula("x0 * mixed + x", {{"x0", x0}, {"mixed", mixed}, {"x", x}});
  }
  return x;
}

Value din_attention(Scope& scope, Value query, Value memory, const MlpOptions& options,
                    bool has_softmax) {
  Graph& graph = memory.graph();
  if (query.type() != memory.type().with_layout(check_sequences(graph, memory.type()))) {
    throw InputError("the memory {} needs one query of its width for each sequence, got {}",
                     graph.describe(memory.type()), graph.describe(query.type()));
  }
  const Value queries = ops::expand(query, memory.type().layout);
  const Value differences = ops::formula("q - m", {{"q", queries}, {"m", memory}});
  const Value hidden = mlp(
      scope, ops::concat(std::array{queries, memory, differences, ops::multiply(queries, memory)}),
      options);
  const Value scorer = scope.matrix("scorer", 1, hidden.type().width);
  if (has_softmax) {
    const Value ones = ops::constant(graph, query.type().with_width(1), 1);
    return ops::attend(ones, ops::linear(hidden, scorer), memory);
  }
  const Value weights = ops::linear(hidden, scorer, scope.vector("scorer_bias", 1, 0));
  return ops::pool(weigh_rows(memory, weights), PoolKind::kSum);
}

std::vector<Value> mixture_of_experts(Scope& scope, Value x, Index experts,
                                      const MlpOptions& options,
                                      std::span<const std::string> gate_suffixes) {
  std::vector<Value> outputs;
  while (std::ssize(outputs) < experts) {
    outputs.push_back(mlp(scope, x, options, fmt::format("_e{}", outputs.size())));
  }
  std::vector<Value> mixtures;
  for (const std::string& gate : gate_suffixes) {
    const Value weight = scope.matrix("gate_weight", experts, x.type().width, gate);
    const Value scores = ops::linear(x, weight, scope.vector("gate_bias", experts, 0, gate));
    const std::vector<Value> shares =
        ops::split(ops::softmax(scores), std::vector<Index>(experts, 1));
    Value sum = weigh_rows(outputs[0], shares[0]);
    for (Index expert = 1; expert < experts; ++expert) {
      sum = ops::add(sum, weigh_rows(outputs[expert], shares[expert]));
    }
    mixtures.push_back(sum);
  }
  return mixtures;
}

}  // namespace troupe::nn
