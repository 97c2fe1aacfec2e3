#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// Inputs: x, the weight and perhaps the bias. Outputs: the result, and each row's mean and 1 over
/// its deviation, from which the gradients find the normalized row again.
struct LayerNorm final : OpKind<LayerNorm> {
  double epsilon = 0;
  bool centers = true;  ///< Otherwise it is an RMS norm.
  static constexpr std::tuple kAttributes{Attribute("epsilon", &LayerNorm::epsilon),
                                          Attribute("centers", &LayerNorm::centers)};

  [[nodiscard]] std::string_view name() const override { return "layer_norm"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

// The inputs of both gradients are that of the result, x, the moments and the weight.

struct LayerNormGradient final : OpKind<LayerNormGradient> {
  bool centers = true;
  static constexpr std::tuple kAttributes{Attribute("centers", &LayerNormGradient::centers)};

  [[nodiscard]] std::string_view name() const override { return "layer_norm_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Outputs: the gradients by the weight and by the bias.
struct LayerNormWeightGradient final : OpKind<LayerNormWeightGradient> {
  [[nodiscard]] std::string_view name() const override { return "layer_norm_weight_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// normalize(x) * weight + bias, in one pass. The bias may be null.
Value layer_norm(Value x, Value weight, Value bias, double epsilon);
/// Each row over the root of its mean square, times the weight.
Value rms_norm(Value x, Value weight, double epsilon);

}  // namespace troupe::ops
