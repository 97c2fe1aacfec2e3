#pragma once

#include <array>

#include "core/graph/op_kind.h"
#include "kernels/kernels.h"

namespace troupe {

constexpr std::string_view name_of(PoolKind kind) {
  constexpr std::array kNames{"sum", "mean", "max", "first", "last"};
  return kNames.at(static_cast<std::size_t>(kind));
}

}  // namespace troupe

namespace troupe::ops {

/// Inputs: the gradient of the pooled rows and, for max, the pooling's input and output.
struct PoolGradient final : OpKind<PoolGradient> {
  PoolKind kind{};
  Type type;  ///< Of the output.
  static constexpr std::tuple kAttributes{Attribute("kind", &PoolGradient::kind),
                                          Attribute("type", &PoolGradient::type)};

  [[nodiscard]] std::string_view name() const override { return "pool_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Reduces each sequence to a row.
struct Pool final : OpKind<Pool> {
  PoolKind kind{};
  static constexpr std::tuple kAttributes{Attribute("kind", &Pool::kind)};

  [[nodiscard]] std::string_view name() const override { return "pool"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Repeats each row along its sequence.
struct Expand final : OpKind<Expand> {
  LayoutId sequences = LayoutId::kNone;  ///< The layout of the output.
  static constexpr std::tuple kAttributes{Attribute("sequences", &Expand::sequences)};

  [[nodiscard]] std::string_view name() const override { return "expand"; }
  [[nodiscard]] std::shared_ptr<const Op> for_layout(LayoutId layout) const override;
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// One row, the sum of all.
struct SumRows final : OpKind<SumRows> {
  LayoutId rows = LayoutId::kNone;  ///< The layout of the output, which is one fixed row.
  static constexpr std::tuple kAttributes{Attribute("rows", &SumRows::rows)};

  [[nodiscard]] std::string_view name() const override { return "sum_rows"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
