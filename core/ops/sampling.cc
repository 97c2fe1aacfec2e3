#include "core/ops/sampling.h"

#include <array>

#include "core/ops/checks.h"
#include "core/ops/matmul.h"
#include "core/tensor/ids.h"
#include "kernels/kernels.h"
#include "kernels/ruled_out.h"

namespace troupe::ops {
namespace {

/// The cells of the logits, counted with gaps, in which a sample is its row's target.
std::vector<Index> accidental_hits(std::span<const Index> targets, std::span<const Index> samples,
                                   Index stride) {
  // The samples of one class are a list, from `last` through `before`.
  DistinctIds<Index> classes;
  std::vector<Index> before(samples.size());
  classes.add(samples, before);
  std::vector<Index> last(classes.ids().size(), -1);
  for (Index at = 0; Index & link : before) link = std::exchange(last[link], at++);

  std::vector<Index> cells;
  for (Index row = 0; row < std::ssize(targets); ++row) {
    const std::optional<Index> number = classes.find(targets[row]);
    for (Index at = number ? last[*number] : -1; at >= 0; at = before[at]) {
      cells.push_back(row * stride + 1 + at);
    }
  }
  return cells;
}

}  // namespace

std::vector<Type> SampledLogits::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in.first(4));
  check_ids(graph, in[4]);
  check_ids(graph, in[5]);
  check_same_rows(graph, in[0], in[3]);
  if (in[0].width != in[1].width) {
    throw InputError("cannot score {} against {}", graph.describe(in[0]), graph.describe(in[1]));
  }
  return {in[0].with_width(1 + check_known_rows(graph, in[1]))};
}

std::vector<Value> SampledLogits::differentiate(const GradientCall& call) const {
  const Value d_out = call.d_out[0];
  const std::vector<Value> parts = split(d_out, std::array<Index, 2>{1, d_out.type().width - 1});
  return {matmul(parts[1], call.in[1]),
          apply<WeightGradient>({parts[1], call.in[0]}, call.in[1].type(), FirstStep::kIncluded),
          Value(), parts[0]};
}

void SampledLogits::run(const OpCall& call) const {
  const View out = call.out[0].view;
  if (out.rows == 0) return;
  call.stream.launch(kernels::copy(call.in[3].view, out.slice_cols(0, 1)));
  call.stream.launch(kernels::MatMul{.a = call.in[0].view,
                                     .b = call.in[1].view,
                                     .transpose_b = true,
                                     .addend = call.in[2].view.broadcast(out.rows),
                                     .out = out.slice_cols(1, out.cols - 1)});
  const std::vector<Index> cells = accidental_hits(call.in[4].ids, call.in[5].ids, out.stride);
  call.stream.launch(kernels::ScatterAddRows{
      .source = call.in[6].view.broadcast(std::ssize(cells)),
      .rows = cells,
      .out = {out.data, out.dtype, (out.rows - 1) * out.stride + out.cols, 1, 1}});
}

Value sampled_logits(Value x, Value targets, Value target_scores, const SampledClasses& samples) {
  return apply<SampledLogits>({x, samples.rows, samples.corrections, target_scores, targets,
                               samples.ids, constant_row(target_scores, kernels::kRuledOut)});
}

}  // namespace troupe::ops
