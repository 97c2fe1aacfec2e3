#pragma once

#include "core/graph/op_kind.h"
#include "core/ops/ops.h"

namespace troupe::ops {

/// Inputs: x, the samples' rows, their corrections, the targets' scores, the ids of the targets and
/// of the samples, and one number that rules a score out.
struct SampledLogits final : OpKind<SampledLogits> {
  [[nodiscard]] std::string_view name() const override { return "sampled_logits"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
