#pragma once

#include <vector>

#include "core/graph/op_kind.h"

namespace troupe::ops {

enum class Axis : std::uint8_t { kRows, kColumns };

constexpr std::string_view name_of(Axis axis) { return axis == Axis::kRows ? "rows" : "columns"; }

/// The outputs are windows on the input.
struct Split final : OpKind<Split> {
  Axis axis{};
  std::vector<Index> starts;      ///< Of each part, and then the end of the last.
  std::vector<LayoutId> layouts;  ///< Of each part, if it splits rows.
  static constexpr std::tuple kAttributes{Attribute("axis", &Split::axis),
                                          Attribute("starts", &Split::starts),
                                          Attribute("layouts", &Split::layouts)};

  [[nodiscard]] std::string_view name() const override { return "split"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  [[nodiscard]] std::optional<Window> window(int output) const override;
  void run(const OpCall& /*call*/) const override {}
};

/// Joins rows only as the gradient of `split_rows`.
struct Concat final : OpKind<Concat> {
  Axis axis{};
  LayoutId rows = LayoutId::kNone;  ///< The layout of the output.
  static constexpr std::tuple kAttributes{Attribute("axis", &Concat::axis),
                                          Attribute("rows", &Concat::rows)};

  [[nodiscard]] std::string_view name() const override { return "concat"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// The values that lie side by side in x, in its layout. If it was not joined, that is x alone.
std::vector<Value> parts_of(Value x);

}  // namespace troupe::ops
