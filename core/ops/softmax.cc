#include <algorithm>
#include <array>

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

// In all four ops, input 0 has a row for each loss and input 1 is the targets.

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

/// Inputs: the logits, the targets, each row's log-sum-exp, and the gradient of each row's loss.
class SoftmaxLossGradient final : public Op {
 public:
  explicit SoftmaxLossGradient(double smoothing) : smoothing_(smoothing) {}

  [[nodiscard]] std::string_view name() const override { return "softmax_cross_entropy_gradient"; }
  [[nodiscard]] bool may_overwrite(int input) const override { return input == 0; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0]};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(kernels::SoftmaxLossGradient{
        .d_loss = call.in[3].view,
        .logits = call.in[0].view,
        .log_sum_exp = call.in[2].view,
        .targets = stage_targets(call, call.in[0].view.cols, smoothing_),
        .d_logits = call.out[0].view});
  }

 private:
  double smoothing_;
};

/// Inputs: the logits and the targets. Outputs: each row's loss and log-sum-exp.
class SoftmaxLoss final : public Op {
 public:
  explicit SoftmaxLoss(double smoothing) : smoothing_(smoothing) {}

  [[nodiscard]] std::string_view name() const override { return "softmax_cross_entropy"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in.first(1));
    check_targets(graph, in[0], in[1]);
    return {in[0].with_width(1), in[0].with_width(1)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {apply<SoftmaxLossGradient>({call.in[0], call.in[1], call.out[1], call.d_out[0]},
                                       smoothing_)};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(
        kernels::SoftmaxLoss{.logits = call.in[0].view,
                             .targets = stage_targets(call, call.in[0].view.cols, smoothing_),
                             .loss = call.out[0].view,
                             .log_sum_exp = call.out[1].view});
  }

 private:
  double smoothing_;
};

struct Blocks {
  Index classes = 0;
  Index width = 0;
  double smoothing = 0;

  /// The call's inputs start with x, the targets, the weights and the bias, and its last output is
  /// room for one block. Calls visit(first class, logits) with each block in turn.
  template <class Visit>
  void for_each(const OpCall& call, const Visit& visit) const {
    const ConstView x = call.in[0].view;
    const ConstView weights = call.in[2].view;
    if (weights.rows != classes) {
      throw Error("a softmax needs all {} rows of its table, but has {}", classes, weights.rows);
    }
    for (Index first = 0; first < classes; first += width) {
      const View logits = call.out.back().view.slice_cols(0, std::min(width, classes - first));
      // With no version, so that no packed copy of all the weights is kept.
      call.stream.launch(kernels::MatMul{
          .a = x,
          .b = weights.slice_rows(first, logits.cols),
          .transpose_b = true,
          .addend = call.in[3].view.slice_cols(first, logits.cols).broadcast(x.rows),
          .out = logits});
      visit(first, logits);
    }
  }
};

/// Further inputs: each row's log-sum-exp, and the gradient of its loss. Outputs: the gradients by
/// x, the weights and the bias. It computes each block's logits again.
class BlockedLossGradient final : public Op {
 public:
  explicit BlockedLossGradient(Blocks blocks) : blocks_(blocks) {}

  [[nodiscard]] std::string_view name() const override { return "blocked_softmax_gradient"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0], in[2], in[3], in[0].with_width(blocks_.width)};
  }

  void run(const OpCall& call) const override {
    const ConstView x = call.in[0].view;
    const View d_x = call.out[0].view;
    const kernels::Targets targets = stage_targets(call, blocks_.classes, blocks_.smoothing);
    const std::array<Index, 2> all_rows{0, x.rows};
    const auto* offsets = call.stream.stage<Index>(all_rows);
    blocks_.for_each(call, [&](Index first, View block) {
      call.stream.launch(kernels::SoftmaxLossGradient{call.in[5].view, block, first,
                                                      call.in[4].view, targets, block});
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

 private:
  Blocks blocks_;
};

/// Outputs: each row's loss and log-sum-exp.
class BlockedLoss final : public Op {
 public:
  explicit BlockedLoss(Blocks blocks) : blocks_(blocks) {}

  [[nodiscard]] std::string_view name() const override { return "blocked_softmax"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_targets(graph, in[0], in[1]);
    return {in[0].with_width(1), in[0].with_width(1), in[0].with_width(blocks_.width)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    const std::array inputs{call.in[0], call.in[1],  call.in[2],
                            call.in[3], call.out[1], call.d_out[0]};
    const std::vector<Value> by =
        call.out[0].graph().add(std::make_shared<BlockedLossGradient>(blocks_), inputs);
    return {by[0], Value(), by[1], by[2]};
  }

  void run(const OpCall& call) const override {
    const kernels::Targets targets = stage_targets(call, blocks_.classes, blocks_.smoothing);
    blocks_.for_each(call, [&](Index first, View logits) {
      call.stream.launch(
          kernels::SoftmaxLoss{logits, first, targets, call.out[0].view, call.out[1].view});
    });
  }

 private:
  Blocks blocks_;
};

}  // namespace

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
          apply<BlockedLoss>({x, targets, weights, bias}, Blocks{classes, block, smoothing})};
}

}  // namespace troupe::ops
