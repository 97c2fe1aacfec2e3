#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

kernels::Targets stage_targets(Stream& stream, const Operand& logits, const Operand& targets) {
  const bool one_each = targets.layout == logits.layout;
  return {.classes = stream.stage(targets.ids),
          .offsets = one_each ? nullptr : stream.stage(targets.layout->offsets())};
}

/// Inputs: the logits, the targets, each row's log-sum-exp, and the gradient of each row's loss.
class SoftmaxLossGradient final : public Op {
 public:
  [[nodiscard]] std::string_view name() const override { return "softmax_cross_entropy_gradient"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0]};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(
        kernels::SoftmaxLossGradient{.d_loss = call.in[3].view,
                                     .logits = call.in[0].view,
                                     .log_sum_exp = call.in[2].view,
                                     .targets = stage_targets(call.stream, call.in[0], call.in[1]),
                                     .d_logits = call.out[0].view});
  }
};

/// Inputs: the logits and the targets. Outputs: each row's loss and log-sum-exp.
class SoftmaxLoss final : public Op {
 public:
  [[nodiscard]] std::string_view name() const override { return "softmax_cross_entropy"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in.first(1));
    check_ids(graph, in[1]);
    if (in[1].layout != in[0].layout && graph.layout(in[1].layout).parent != in[0].layout) {
      throw InputError("each row of the scores {} needs its own targets, but those are {}",
                       graph.describe(in[0]), graph.describe(in[1]));
    }
    return {in[0].with_width(1), in[0].with_width(1)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {apply<SoftmaxLossGradient>({call.in[0], call.in[1], call.out[1], call.d_out[0]})};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(
        kernels::SoftmaxLoss{.logits = call.in[0].view,
                             .targets = stage_targets(call.stream, call.in[0], call.in[1]),
                             .loss = call.out[0].view,
                             .log_sum_exp = call.out[1].view});
  }
};

}  // namespace

Value softmax_cross_entropy(Value logits, Value targets) {
  return apply<SoftmaxLoss>({logits, targets});
}

}  // namespace troupe::ops
