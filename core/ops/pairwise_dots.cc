#include "core/ops/pairwise_dots.h"

#include "core/ops/checks.h"
#include "kernels/pairwise_dots.h"

namespace troupe::ops {

std::vector<Type> PairwiseDotsGradient::infer(const Graph& /*graph*/,
                                              std::span<const Type> in) const {
  return {in[1]};
}

void PairwiseDotsGradient::run(const OpCall& call) const {
  call.stream.launch(
      kernels::PairwiseDotsGradient{call.in[0].view, call.in[1].view, dim, call.out[0].view});
}

std::vector<Type> PairwiseDots::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  const Index vectors = check_vectors(graph, in[0], dim);
  return {in[0].with_width(vectors * (vectors - 1) / 2)};
}

std::vector<Value> PairwiseDots::differentiate(const GradientCall& call) const {
  return {apply<PairwiseDotsGradient>({call.d_out[0], call.in[0]}, dim)};
}

void PairwiseDots::run(const OpCall& call) const {
  call.stream.launch(kernels::PairwiseDots{call.in[0].view, dim, call.out[0].view});
}

Index check_vectors(const Graph& graph, Type type, Index dim) {
  if (type.width % dim != 0 || type.width < 2 * dim) {
    throw InputError("expected two or more vectors of {} side by side, got {}", dim,
                     graph.describe(type));
  }
  return type.width / dim;
}

Value pairwise_dots(Value x, Index dim) { return apply<PairwiseDots>({x}, dim); }

}  // namespace troupe::ops
