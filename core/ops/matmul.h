#pragma once

#include <vector>

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// A state that starts from zeros has no product in the first time step, and needs no gradient
/// there.
enum class FirstStep : std::uint8_t { kIncluded, kSkipped };

constexpr std::string_view name_of(FirstStep first_step) {
  return first_step == FirstStep::kIncluded ? "included" : "skipped";
}

/// transpose(a) * b: a sum over all rows, so it never lies inside a loop.
struct WeightGradient final : OpKind<WeightGradient> {
  Type type;  ///< Of the weights.
  FirstStep first_step{};
  static constexpr std::tuple kAttributes{Attribute("type", &WeightGradient::type),
                                          Attribute("first_step", &WeightGradient::first_step)};

  [[nodiscard]] std::string_view name() const override { return "weight_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: x, weights, and perhaps an addend.
struct MatMul final : OpKind<MatMul> {
  bool transposed = false;  ///< Whether the weights are [out, in].
  FirstStep first_step{};
  static constexpr std::tuple kAttributes{Attribute("transposed", &MatMul::transposed),
                                          Attribute("first_step", &MatMul::first_step)};

  [[nodiscard]] std::string_view name() const override { return transposed ? "linear" : "matmul"; }
  /// Its name tells whether it is transposed.
  [[nodiscard]] std::vector<std::string> describe_attributes(const Graph& graph) const override;
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  [[nodiscard]] Value simplify(std::span<const Value> in) const override;
  void run(const OpCall& call) const override;
};

/// Among the terms of a weight's gradient, replaces the products over few rows with one product
/// over all their rows.
void fuse_weight_gradients(std::vector<Value>& terms);

}  // namespace troupe::ops
