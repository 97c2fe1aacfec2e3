#include "core/ops/softmax.h"

#include <algorithm>
#include <array>

#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

void check_targets(const Graph& graph, Type scores, Type targets) {
  check_ids(graph, targets);
  if (targets.layout != scores.layout && graph.layout(targets.layout).parent != scores.layout) {
    throw InputError("each row of the scores {} needs its own targets, but those are {}",
                     graph.describe(scores), graph.describe(targets));
  }
}

kernels::Targets stage_targets(const OpCall& call, Index classes, double smoothing) {
  const Operand& targets = call.in[1];
  const bool one_each = targets.layout == call.in[0].layout;
  return {.classes = call.stream.stage(targets.ids),
          .offsets = one_each ? nullptr : call.stream.stage(targets.layout->offsets()),
          .class_count = classes,
          .smoothing = call.options.training ? smoothing : 0};
}

/// The call's inputs start with x, the targets, the weights and the bias, and its last output is
/// room for one block. Calls visit(first class, logits) with each block in turn.
template <class Visit>
void for_each_block(const ClassBlocks& blocks, const OpCall& call, const Visit& visit) {
  const Index classes = blocks.classes;
  const ConstView x = call.in[0].view;
  const ConstView weights = call.in[2].view;
  if (weights.rows != classes) {
    throw Error("a softmax needs all {} rows of its table, but has {}", classes, weights.rows);
  }
  for (Index first = 0; first < classes; first += blocks.width) {
    const View logits = call.out.back().view.slice_cols(0, std::min(blocks.width, classes - first));
    // With no version, so that no packed copy of all the weights is kept.
    call.stream.launch(
        kernels::MatMul{.a = x,
                        .b = weights.slice_rows(first, logits.cols),
                        .transpose_b = true,
                        .addend = call.in[3].view.slice_cols(first, logits.cols).broadcast(x.rows),
                        .out = logits});
    visit(first, logits);
  }
}

}  // namespace

std::vector<Type> SoftmaxLossGradient::infer(const Graph& /*graph*/,
                                             std::span<const Type> in) const {
  return {in[0]};
}

void SoftmaxLossGradient::run(const OpCall& call) const {
  call.stream.launch(
      kernels::SoftmaxLossGradient{.d_loss = call.in[3].view,
                                   .logits = call.in[0].view,
                                   .log_sum_exp = call.in[2].view,
                                   .targets = stage_targets(call, call.in[0].view.cols, smoothing),
                                   .d_logits = call.out[0].view});
}

std::vector<Type> SoftmaxLoss::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in.first(1));
  check_targets(graph, in[0], in[1]);
  return {in[0].with_width(1), in[0].with_width(1)};
}

std::vector<Value> SoftmaxLoss::differentiate(const GradientCall& call) const {
  return {
      apply<SoftmaxLossGradient>({call.in[0], call.in[1], call.out[1], call.d_out[0]}, smoothing)};
}

void SoftmaxLoss::run(const OpCall& call) const {
  call.stream.launch(
      kernels::SoftmaxLoss{.logits = call.in[0].view,
                           .targets = stage_targets(call, call.in[0].view.cols, smoothing),
                           .loss = call.out[0].view,
                           .log_sum_exp = call.out[1].view});
}

std::vector<Type> BlockedLossGradient::infer(const Graph& /*graph*/,
                                             std::span<const Type> in) const {
  return {in[0], in[2], in[3], in[0].with_width(blocks.width)};
}

void BlockedLossGradient::run(const OpCall& call) const {
  const ConstView x = call.in[0].view;
  const View d_x = call.out[0].view;
  const kernels::Targets targets = stage_targets(call, blocks.classes, blocks.smoothing);
  const std::array<Index, 2> all_rows{0, x.rows};
  const auto* offsets = call.stream.stage<Index>(all_rows);
  for_each_block(blocks, call, [&](Index first, View block) {
    call.stream.launch(kernels::SoftmaxLossGradient{call.in[5].view, block, first, call.in[4].view,
                                                    targets, block});
    call.stream.launch(kernels::MatMul{.a = block,
                                       .b = call.in[2].view.slice_rows(first, block.cols),
                                       .addend = first == 0 ? View() : d_x,
                                       .out = d_x});
    call.stream.launch(kernels::MatMul{.a = block,
                                       .transpose_a = true,
                                       .b = x,
                                       .out = call.out[1].view.slice_rows(first, block.cols)});
    call.stream.launch(kernels::Pool{PoolKind::kSum, block, offsets,
                                     call.out[2].view.slice_cols(first, block.cols)});
  });
}

std::vector<Type> BlockedLoss::infer(const Graph& graph, std::span<const Type> in) const {
  check_targets(graph, in[0], in[1]);
  return {in[0].with_width(1), in[0].with_width(1), in[0].with_width(blocks.width)};
}

std::vector<Value> BlockedLoss::differentiate(const GradientCall& call) const {
  const std::array inputs{call.in[0], call.in[1],  call.in[2],
                          call.in[3], call.out[1], call.d_out[0]};
  const std::vector<Value> by =
      call.out[0].graph().add(make_op<BlockedLossGradient>(blocks), inputs);
  return {by[0], Value(), by[1], by[2]};
}

void BlockedLoss::run(const OpCall& call) const {
  const kernels::Targets targets = stage_targets(call, blocks.classes, blocks.smoothing);
  for_each_block(blocks, call, [&](Index first, View logits) {
    call.stream.launch(
        kernels::SoftmaxLoss{logits, first, targets, call.out[0].view, call.out[1].view});
  });
}

std::string to_string(const ClassBlocks& blocks) {
  return fmt::format("{} classes by {} with smoothing {}", blocks.classes, blocks.width,
                     blocks.smoothing);
}

std::vector<Type> Softmax::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  return {in[0]};
}

std::vector<Value> Softmax::differentiate(const GradientCall& call) const {
  const Value y = call.out[0];
  const Value mean = sum_columns(multiply(call.d_out[0], y));
  return {formula("y * (d - mean)", {{"y", y}, {"d", call.d_out[0]}, {"mean", mean}})};
}

void Softmax::run(const OpCall& call) const {
  call.stream.launch(kernels::Softmax{call.in[0].view, call.out[0].view});
}

Value softmax(Value x) { return apply<Softmax>({x}); }

Value softmax_cross_entropy(Value logits, Value targets, double smoothing) {
  return apply<SoftmaxLoss>({logits, targets}, smoothing);
}

LogitsAndLoss linear_cross_entropy(Value x, Value weights, Value bias, Value targets,
                                   double smoothing, Index block) {
  const Value logits = linear(x, weights, bias);
  const Index classes = logits.type().width;
  if (classes <= block) return {logits, softmax_cross_entropy(logits, targets, smoothing)};
  if (!bias) bias = constant_row(logits, 0);
  return {logits,
          apply<BlockedLoss>({x, targets, weights, bias}, ClassBlocks{classes, block, smoothing})};
}

}  // namespace troupe::ops
