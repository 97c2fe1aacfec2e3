#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

// The two halves of the gradient are ops of their own, because inside a step only that by the
// queries lies on the loop. The inputs of each are the output's gradient, the output, and then the
// inputs of the attention.

/// Outputs: the gradient by the queries and, for each query, its term of that by the scorer.
struct AttentionQueryGradient final : OpKind<AttentionQueryGradient> {
  [[nodiscard]] std::string_view name() const override { return "attention_query_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Outputs: the gradients by the keys and by the values.
struct AttentionMemoryGradient final : OpKind<AttentionMemoryGradient> {
  [[nodiscard]] std::string_view name() const override { return "attention_memory_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: the queries, the keys, the values and perhaps the scorer. See `attend`.
struct Attention final : OpKind<Attention> {
  [[nodiscard]] std::string_view name() const override { return "attention"; }
  [[nodiscard]] bool reads_other_rows(int input) const override { return input > 0; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
