#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// Its first input as it is, at no cost. It marks a place for `recompute`.
struct Fence final : OpKind<Fence> {
  enum class Role : std::uint8_t {
    kOpens,   ///< The backward pass computes what follows from this value again,
    kCloses,  ///< up to this one.
    kWaits,   ///< Its readers run after its second input has been computed.
  };

  Role role{};
  static constexpr std::tuple kAttributes{Attribute("role", &Fence::role)};

  [[nodiscard]] std::string_view name() const override { return "fence"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0]};
  }
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {call.d_out[0]};
  }
  [[nodiscard]] std::optional<Window> window(int /*output*/) const override { return Window(); }
  void run(const OpCall& /*call*/) const override {}
};

constexpr std::string_view name_of(Fence::Role role) {
  if (role == Fence::Role::kWaits) return "waits";
  return role == Fence::Role::kOpens ? "opens" : "closes";
}

/// body(x), of which training keeps only x and the result if `recomputes` is set.
template <class Body>
Value recomputed_if(bool recomputes, Value x, const Body& body) {
  if (!recomputes) return body(x);
  return apply<Fence>({body(apply<Fence>({x}, Fence::Role::kOpens))}, Fence::Role::kCloses);
}

}  // namespace troupe::ops
