#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

struct Softmax final : OpKind<Softmax> {
  [[nodiscard]] std::string_view name() const override { return "softmax"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

// In the four ops of the loss, input 0 has a row for each loss and input 1 is the targets.

/// How a loss goes through more classes than it keeps logits for.
struct ClassBlocks {
  Index classes = 0;
  Index width = 0;  ///< Of a block.
  double smoothing = 0;

  bool operator==(const ClassBlocks&) const = default;
};

std::string to_string(const ClassBlocks& blocks);

/// Inputs: the logits, the targets, each row's log-sum-exp, and the gradient of each row's loss.
struct SoftmaxLossGradient final : OpKind<SoftmaxLossGradient> {
  double smoothing = 0;
  static constexpr std::tuple kAttributes{Attribute("smoothing", &SoftmaxLossGradient::smoothing)};

  [[nodiscard]] std::string_view name() const override { return "softmax_cross_entropy_gradient"; }
  [[nodiscard]] bool may_overwrite(int input) const override { return input == 0; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: the logits and the targets. Outputs: each row's loss and log-sum-exp.
struct SoftmaxLoss final : OpKind<SoftmaxLoss> {
  double smoothing = 0;  ///< The share of the target that training spreads over all classes.
  static constexpr std::tuple kAttributes{Attribute("smoothing", &SoftmaxLoss::smoothing)};

  [[nodiscard]] std::string_view name() const override { return "softmax_cross_entropy"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: those of the loss, each row's log-sum-exp, and the gradient of its loss. Outputs: the
/// gradients by x, the weights and the bias. It computes each block's logits again.
struct BlockedLossGradient final : OpKind<BlockedLossGradient> {
  ClassBlocks blocks;
  static constexpr std::tuple kAttributes{Attribute("blocks", &BlockedLossGradient::blocks)};

  [[nodiscard]] std::string_view name() const override { return "blocked_softmax_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: x, the targets, the weights and the bias. Outputs: each row's loss and log-sum-exp.
struct BlockedLoss final : OpKind<BlockedLoss> {
  ClassBlocks blocks;
  static constexpr std::tuple kAttributes{Attribute("blocks", &BlockedLoss::blocks)};

  [[nodiscard]] std::string_view name() const override { return "blocked_softmax"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
