#pragma once

// What `extract_step` puts in the place of the ops that read earlier positions. A cache has a row
// for every hypothesis of every step so far. The last input of each op is the ancestors: for each
// hypothesis, the sequence of its own rows there, which is equally long for all.

#include "core/graph/op_kind.h"
#include "core/ops/multi_head.h"

namespace troupe::ops {

/// Inputs: the step's queries, keys and values, the caches of keys and of values, the ancestors.
struct CachedAttention final : OpKind<CachedAttention> {
  AttentionPattern pattern;
  static constexpr std::tuple kAttributes{Attribute("pattern", &CachedAttention::pattern)};

  [[nodiscard]] std::string_view name() const override { return "cached_attention"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: a cache and the ancestors. Gives each hypothesis its row of some steps ago, or zeros.
struct Earlier final : OpKind<Earlier> {
  Index distance = 1;
  static constexpr std::tuple kAttributes{Attribute("distance", &Earlier::distance)};

  [[nodiscard]] std::string_view name() const override { return "earlier"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
