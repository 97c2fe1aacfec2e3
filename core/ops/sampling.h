#pragma once

#include "core/graph/op_kind.h"
#include "core/ops/ops.h"

namespace troupe::ops {

constexpr std::string_view name_of(SamplingLaw law) {
  return law == SamplingLaw::kZipf ? "zipf" : "uniform";
}

/// Inputs: the targets and the samples. The ids are on the host, so it is worked out there.
struct SamplingCorrection final : OpKind<SamplingCorrection> {
  Index classes = 0;  ///< How many the samples were drawn from.
  DType dtype{};      ///< Of the output.
  SamplingLaw law{};
  static constexpr std::tuple kAttributes{Attribute("classes", &SamplingCorrection::classes),
                                          Attribute("dtype", &SamplingCorrection::dtype),
                                          Attribute("law", &SamplingCorrection::law)};

  [[nodiscard]] std::string_view name() const override { return "sampling_correction"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
