#include "core/ops/crf.h"

#include <algorithm>
#include <array>

#include "core/ops/checks.h"
#include "core/tensor/tensor.h"
#include "kernels/crf.h"
#include "kernels/kernels.h"

namespace troupe::ops {
namespace {

kernels::Crf stage_crf(const OpCall& call) {
  const std::span<const Index> offsets = call.in[0].layout->offsets();
  return {call.in[0].view, call.in[1].view, std::ssize(offsets) - 1, call.stream.stage(offsets)};
}

}  // namespace

std::vector<Type> CrfGradient::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return {in[0], in[1]};
}

void CrfGradient::run(const OpCall& call) const {
  call.stream.launch(kernels::CrfGradient{.crf = stage_crf(call),
                                          .tags = call.stream.stage(call.in[2].ids),
                                          .sums = {call.in[3].view, call.in[4].view},
                                          .d_loss = call.in[5].view,
                                          .d_scores = call.out[0].view,
                                          .d_transitions = call.out[1].view});
}

std::vector<Type> CrfLoss::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in.first(2));
  check_sequences(graph, in[0]);
  check_transitions(in[0].width, check_known_rows(graph, in[1]), in[1].width);
  check_ids(graph, in[2]);
  check_same_rows(graph, in[0], in[2]);
  return {in[0].with_width(1), in[0], in[0].with_width(in[0].width + 1)};
}

std::vector<Value> CrfLoss::differentiate(const GradientCall& call) const {
  const std::array inputs{call.in[0],  call.in[1],  call.in[2],
                          call.out[1], call.out[2], call.d_out[0]};
  return call.out[0].graph().add(make_op<CrfGradient>(), inputs);
}

void CrfLoss::run(const OpCall& call) const {
  call.stream.launch(kernels::CrfLoss{.crf = stage_crf(call),
                                      .tags = call.stream.stage(call.in[2].ids),
                                      .sums = {call.out[1].view, call.out[2].view},
                                      .loss = call.out[0].view});
}

std::vector<Type> RuleOut::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  const Index size = check_known_rows(graph, in[0]) * in[0].width;
  if (std::ranges::any_of(cells, [&](Index cell) { return cell < 0 || cell >= size; })) {
    throw InputError("a cell to rule out lies outside {}", graph.describe(in[0]));
  }
  return {in[0]};
}

std::vector<Value> RuleOut::differentiate(const GradientCall& call) const {
  return {call.d_out[0]};
}

void RuleOut::run(const OpCall& call) const {
  const View out = call.out[0].view;
  std::vector<double> penalties(out.rows * out.cols);
  for (const Index cell : cells) penalties[cell] = kernels::kRuledOut;
  write_values(call.stream, penalties, out);
  call.stream.launch(kernels::add(call.in[0].view, out, out));
}

void check_transitions(Index tags, Index rows, Index cols) {
  if (rows == tags + 1 && cols == tags + 1) return;
  throw InputError(
      "{0} tags need transitions of [{1}, {1}], with a row for the start and a column for the end, "
      "but they are [{2}, {3}]",
      tags, tags + 1, rows, cols);
}

Value crf_loss(Value scores, Value transitions, Value tags) {
  return apply<CrfLoss>({scores, transitions, tags});
}

Value rule_out(Value x, std::vector<Index> cells) {
  return cells.empty() ? x : apply<RuleOut>({x}, std::move(cells));
}

}  // namespace troupe::ops
