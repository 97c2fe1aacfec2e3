#include "core/ops/positions.h"

#include <numeric>

#include "core/ops/checks.h"
#include "kernels/positions.h"

namespace troupe::ops {

std::vector<Type> Positions::infer(const Graph& graph, std::span<const Type> in) const {
  check_sequences(graph, in[0]);
  return {{.dtype = DType::kInt64, .layout = in[0].layout, .width = 1}};
}

void Positions::make_ids(std::span<const Index> /*ids*/, const Layout& layout,
                         std::span<std::vector<Index>> out) const {
  out[0].resize(layout.rows());
  const std::span<const Index> offsets = layout.offsets();
  for (std::size_t end = 1; end < offsets.size(); ++end) {
    if (limit > 0 && !wraps) check_length(offsets[end] - offsets[end - 1], limit);
    std::iota(out[0].begin() + offsets[end - 1], out[0].begin() + offsets[end], 0);
  }
  if (!wraps) return;
  for (Index& position : out[0]) position %= limit;
}

std::vector<Type> Sinusoids::infer(const Graph& graph, std::span<const Type> in) const {
  check_ids(graph, in[0]);
  if (width < 2 || width % 2 != 0) {
    throw InputError("sines and cosines come in pairs, so they cannot fill a width of {}", width);
  }
  if (!(base >= 1)) throw InputError("the base must be at least 1, got {}", base);
  return {{.dtype = dtype, .layout = in[0].layout, .width = width}};
}

void Sinusoids::run(const OpCall& call) const {
  call.stream.launch(kernels::Sinusoids{call.stream.stage(call.in[0].ids), base, call.out[0].view});
}

std::vector<Type> Rotate::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  check_same_rows(graph, in[0], in[1]);
  if (in[0].width % in[1].width != 0 || heads * in[1].width > in[0].width) {
    throw InputError("{} cannot be cut into heads of {}", graph.describe(in[0]), in[1].width);
  }
  return {in[0]};
}

std::vector<Value> Rotate::differentiate(const GradientCall& call) const {
  return {apply<Rotate>({call.d_out[0], call.in[1]}, heads, !backward)};
}

void Rotate::run(const OpCall& call) const {
  call.stream.launch(
      kernels::Rotate{call.in[0].view, call.in[1].view, heads, backward, call.out[0].view});
}

Value positions(Value sequences, Index limit) {
  return apply<Positions>({sequences}, limit, /*wraps=*/false);
}

Value positions_in_segments(Value sequences, Index length) {
  return apply<Positions>({sequences}, length, /*wraps=*/true);
}

void check_length(Index length, Index limit) {
  if (length <= limit) return;
  throw InputError(
      "a sequence has {} tokens, but the model learns only {} positions; shorten it, or train with "
      "a larger max_length or with rotary positions",
      length, limit);
}

Value sinusoids(Value positions, DType dtype, Index width, double base) {
  return apply<Sinusoids>({positions}, dtype, width, base);
}

Value rotate(Value x, Value sinusoids, Index heads) {
  return apply<Rotate>({x, sinusoids}, heads, /*backward=*/false);
}

}  // namespace troupe::ops
