#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// For each row of the input, whose values it does not read, its place in its sequence.
struct Positions final : OpKind<Positions> {
  Index limit = 0;     ///< If not 0, a longer sequence is an error.
  bool wraps = false;  ///< The count starts again at the limit instead.
  static constexpr std::tuple kAttributes{Attribute("limit", &Positions::limit),
                                          Attribute("wraps", &Positions::wraps)};

  [[nodiscard]] std::string_view name() const override { return "positions"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void make_ids(std::span<const Index> ids, const Layout& layout,
                std::span<std::vector<Index>> out) const override;
  void run(const OpCall& /*call*/) const override {}
};

/// From positions to rows; see kernels::Sinusoids.
struct Sinusoids final : OpKind<Sinusoids> {
  DType dtype{};
  Index width = 0;
  double base = 0;
  static constexpr std::tuple kAttributes{Attribute("dtype", &Sinusoids::dtype),
                                          Attribute("width", &Sinusoids::width),
                                          Attribute("base", &Sinusoids::base)};

  [[nodiscard]] std::string_view name() const override { return "sinusoids"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& /*call*/) const override {
    return {};
  }
  void run(const OpCall& call) const override;
};

/// Inputs: x and the sinusoids; see kernels::Rotate. Each direction is the other's gradient.
struct Rotate final : OpKind<Rotate> {
  Index heads = 0;
  bool backward = false;
  static constexpr std::tuple kAttributes{Attribute("heads", &Rotate::heads),
                                          Attribute("backward", &Rotate::backward)};

  [[nodiscard]] std::string_view name() const override { return "rotate"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

inline constexpr double kUsualPositionBase = 10'000;

/// Ids that count from 0 in each sequence.
Value positions(Value sequences, Index limit = 0);
/// The same, where each sequence is cut after every `length` rows.
Value positions_in_segments(Value sequences, Index length);
/// Throws InputError if a sequence of this length has more positions than were learned.
void check_length(Index length, Index limit);

/// For each position, the sines and then the cosines of position / base^(2i / width).
Value sinusoids(Value positions, DType dtype, Index width, double base = kUsualPositionBase);
/// Rotary positions, for the first `heads` of x. The sinusoids are as wide as a head.
Value rotate(Value x, Value sinusoids, Index heads);

}  // namespace troupe::ops
