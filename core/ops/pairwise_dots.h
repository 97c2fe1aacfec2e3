#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// Inputs: the gradient of the products, and the vectors.
struct PairwiseDotsGradient final : OpKind<PairwiseDotsGradient> {
  Index dim = 0;
  static constexpr std::tuple kAttributes{Attribute("dim", &PairwiseDotsGradient::dim)};

  [[nodiscard]] std::string_view name() const override { return "pairwise_dots_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// See kernels::PairwiseDots.
struct PairwiseDots final : OpKind<PairwiseDots> {
  Index dim = 0;
  static constexpr std::tuple kAttributes{Attribute("dim", &PairwiseDots::dim)};

  [[nodiscard]] std::string_view name() const override { return "pairwise_dots"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Throws InputError unless a row is at least two vectors of `dim`. Returns their number.
Index check_vectors(const Graph& graph, Type type, Index dim);

/// The dot product of each pair of the vectors that lie side by side in a row.
Value pairwise_dots(Value x, Index dim);

}  // namespace troupe::ops
