#include "core/ops/cached.h"

#include "core/ops/checks.h"
#include "kernels/kernels.h"

namespace troupe::ops {
namespace {

Index steps_taken(const OpCall& call) {
  return std::ssize(call.in.back().ids) / std::max<Index>(call.out[0].view.rows, 1);
}

}  // namespace

std::vector<Type> CachedAttention::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return {in[0]};
}

void CachedAttention::run(const OpCall& call) const {
  call.stream.launch(
      kernels::CachedAttention{.queries = call.in[0].view,
                               .keys = call.in[1].view,
                               .values = call.in[2].view,
                               .cached_keys = call.in[3].view,
                               .cached_values = call.in[4].view,
                               .pattern = pattern,
                               .ancestry = {call.stream.stage(call.in[5].ids), steps_taken(call)},
                               .out = call.out[0].view});
}

std::vector<Type> Earlier::infer(const Graph& graph, std::span<const Type> in) const {
  return {in[0].with_layout(check_sequences(graph, in[1]))};
}

void Earlier::run(const OpCall& call) const {
  const View out = call.out[0].view;
  const Index steps = steps_taken(call);
  if (distance > steps) return call.stream.launch(kernels::fill(out, 0));
  std::vector<Index> rows(out.rows);
  for (Index row = 0; row < out.rows; ++row) {
    rows[row] = call.in[1].ids[(row + 1) * steps - distance];
  }
  call.stream.launch(kernels::GatherRows{call.in[0].view, call.stream.stage<Index>(rows), out});
}

}  // namespace troupe::ops
