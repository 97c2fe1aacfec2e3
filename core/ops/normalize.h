#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// Inputs: the gradient of Normalize's first output, and both its outputs.
struct NormalizeGradient final : OpKind<NormalizeGradient> {
  [[nodiscard]] std::string_view name() const override { return "normalize_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Outputs: the normalized rows, and 1 over each row's deviation.
struct Normalize final : OpKind<Normalize> {
  double epsilon = 0;  ///< Added to the variance.
  static constexpr std::tuple kAttributes{Attribute("epsilon", &Normalize::epsilon)};

  [[nodiscard]] std::string_view name() const override { return "normalize"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
