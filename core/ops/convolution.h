#pragma once

#include <string>

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// The positions that an output of a convolution reads. Those outside the sequence are zeros.
struct Taps {
  Index count = 1;
  Index dilation = 1;  ///< From one tap to the next.
  Index stride = 1;    ///< From one output to the next.
  bool causal = false;

  bool operator==(const Taps&) const = default;

  [[nodiscard]] Index span() const { return (count - 1) * dilation; }
  /// Output i reads from position i * stride - before() on.
  [[nodiscard]] Index before() const { return causal ? span() : span() / 2; }
};

std::string to_string(const Taps& taps);
/// Throws InputError unless all are at least 1.
void check_taps(const Taps& taps);

/// For each output of a convolution, the rows of its taps side by side.
struct Unfold final : OpKind<Unfold> {
  Taps taps;
  LayoutId to = LayoutId::kNone;  ///< The layout of the output.
  static constexpr std::tuple kAttributes{Attribute("taps", &Unfold::taps),
                                          Attribute("to", &Unfold::to)};

  [[nodiscard]] std::string_view name() const override { return "unfold"; }
  [[nodiscard]] bool reads_other_rows(int /*input*/) const override { return true; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// The gradient of Unfold: for each position, the sum of the taps that read it.
struct Fold final : OpKind<Fold> {
  Taps taps;
  Type type;  ///< Of the output.
  static constexpr std::tuple kAttributes{Attribute("taps", &Fold::taps),
                                          Attribute("type", &Fold::type)};

  [[nodiscard]] std::string_view name() const override { return "fold"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// A convolution along the innermost sequences, with weights [out, taps * in] and perhaps a bias.
/// A sequence of n rows gives n / stride, rounded up. They lie in the layout `to`, if it is given.
Value convolve(Value x, Value weights, Value bias, const Taps& taps, LayoutId to = LayoutId::kNone);

/// The layout that some strided convolutions began with, and the product of their strides. A
/// sequence of n rows there has n / stride here, rounded up.
std::pair<LayoutId, Index> before_strides(const Graph& graph, LayoutId layout);

}  // namespace troupe::ops
