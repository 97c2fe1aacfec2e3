#pragma once

#include "core/graph/op_kind.h"
#include "core/ops/ops.h"

namespace troupe::ops {

constexpr std::string_view name_of(Mask mask) {
  return mask == Mask::kPerRow ? "per_row" : "per_sequence";
}

/// Inputs: x, and perhaps the keys of its rows, which are otherwise those of its layout.
/// No mask is stored: the gradient is the same op, which draws the same one.
struct Dropout final : OpKind<Dropout> {
  double rate = 0;         ///< The share of elements that are zeroed.
  std::uint64_t site = 0;  ///< Sets its draws apart from those of other nodes.
  Mask mask{};
  static constexpr std::tuple kAttributes{Attribute("rate", &Dropout::rate),
                                          Attribute("site", &Dropout::site),
                                          Attribute("mask", &Dropout::mask)};

  [[nodiscard]] std::string_view name() const override { return "dropout"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
