#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// Inputs: the ids and the values. The second output is room for the fill's negative.
struct SparseInput final : OpKind<SparseInput> {
  Index width = 0;  ///< Of the output.
  double fill = 0;  ///< The value of the columns that no id names.
  static constexpr std::tuple kAttributes{Attribute("width", &SparseInput::width),
                                          Attribute("fill", &SparseInput::fill)};

  [[nodiscard]] std::string_view name() const override { return "sparse_input"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
