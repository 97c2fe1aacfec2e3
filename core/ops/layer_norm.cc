#include "core/ops/layer_norm.h"

#include "core/ops/checks.h"
#include "kernels/layer_norm.h"

namespace troupe::ops {

std::vector<Type> LayerNorm::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  for (const Type& row : in.subspan(1)) {
    if (is_single_row(graph, row) && row.width == in[0].width) continue;
    throw InputError("the weight and the bias should be one row of {}, got {}", in[0].width,
                     graph.describe(row));
  }
  return {in[0], in[0].with_width(2)};
}

std::vector<Value> LayerNorm::differentiate(const GradientCall& call) const {
  Graph& graph = call.in[0].graph();
  const std::vector inputs{call.d_out[0], call.in[0], call.out[1], call.in[1]};
  std::vector<Value> gradients = graph.add(make_op<LayerNormWeightGradient>(), inputs);
  gradients.insert(gradients.begin(), graph.add(make_op<LayerNormGradient>(centers), inputs)[0]);
  gradients.resize(call.in.size());
  return gradients;
}

void LayerNorm::run(const OpCall& call) const {
  call.stream.launch(kernels::LayerNorm{.x = call.in[0].view,
                                        .weight = call.in[1].view,
                                        .bias = call.in.size() == 3 ? call.in[2].view : ConstView(),
                                        .epsilon = epsilon,
                                        .centers = centers,
                                        .out = call.out[0].view,
                                        .moments = call.out[1].view});
}

std::vector<Type> LayerNormGradient::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return {in[1]};
}

void LayerNormGradient::run(const OpCall& call) const {
  call.stream.launch(kernels::LayerNormGradient{.d_out = call.in[0].view,
                                                .x = call.in[1].view,
                                                .moments = call.in[2].view,
                                                .weight = call.in[3].view,
                                                .centers = centers,
                                                .d_x = call.out[0].view});
}

std::vector<Type> LayerNormWeightGradient::infer(const Graph& /*graph*/,
                                                 std::span<const Type> in) const {
  return {in[3], in[3]};
}

void LayerNormWeightGradient::run(const OpCall& call) const {
  call.stream.launch(kernels::LayerNormWeightGradient{.d_out = call.in[0].view,
                                                      .x = call.in[1].view,
                                                      .moments = call.in[2].view,
                                                      .d_weight = call.out[0].view,
                                                      .d_bias = call.out[1].view});
}

Value layer_norm(Value x, Value weight, Value bias, double epsilon) {
  return bias ? apply<LayerNorm>({x, weight, bias}, epsilon, /*centers=*/true)
              : apply<LayerNorm>({x, weight}, epsilon, /*centers=*/true);
}

Value rms_norm(Value x, Value weight, double epsilon) {
  return apply<LayerNorm>({x, weight}, epsilon, /*centers=*/false);
}

}  // namespace troupe::ops
