#include "core/ops/normalize.h"

#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {

std::vector<Type> NormalizeGradient::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return {in[0]};
}

void NormalizeGradient::run(const OpCall& call) const {
  call.stream.launch(kernels::NormalizeGradient{.d_out = call.in[0].view,
                                                .out = call.in[1].view,
                                                .inverse_deviation = call.in[2].view,
                                                .d_x = call.out[0].view});
}

std::vector<Type> Normalize::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  return {in[0], in[0].with_width(1)};
}

std::vector<Value> Normalize::differentiate(const GradientCall& call) const {
  return {apply<NormalizeGradient>({call.d_out[0], call.out[0], call.out[1]})};
}

void Normalize::run(const OpCall& call) const {
  call.stream.launch(kernels::Normalize{.x = call.in[0].view,
                                        .epsilon = epsilon,
                                        .out = call.out[0].view,
                                        .inverse_deviation = call.out[1].view});
}

Value normalize(Value x, double epsilon) { return apply<Normalize>({x}, epsilon); }

}  // namespace troupe::ops
