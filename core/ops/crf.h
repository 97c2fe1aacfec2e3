#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// For each row of a linear-chain CRF's sequences, -log p(its tag | the tags before it). Those of a
/// sequence add up to its negative log-likelihood. `transitions` is [tags + 1, tags + 1], from the
/// row's tag to the column's; its last row scores the start, and its last column the end. A row has
/// no loss if its tag or the one before has no column, or if that step is ruled out.
Value crf_loss(Value scores, Value transitions, Value tags);

/// x, but with kernels::kRuledOut added to these cells, which are counted row after row.
Value rule_out(Value x, std::vector<Index> cells);

/// Inputs: those of the loss, the sums that it saved, and its gradient. Outputs: the gradients by
/// the scores and by the transitions.
struct CrfGradient final : OpKind<CrfGradient> {
  [[nodiscard]] std::string_view name() const override { return "crf_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: the scores, the transitions and the tags. Outputs: the loss and kernels::CrfSums.
struct CrfLoss final : OpKind<CrfLoss> {
  [[nodiscard]] std::string_view name() const override { return "crf_loss"; }
  [[nodiscard]] bool reads_other_rows(int /*input*/) const override { return true; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

struct RuleOut final : OpKind<RuleOut> {
  std::vector<Index> cells;
  static constexpr std::tuple kAttributes{Attribute("cells", &RuleOut::cells)};

  [[nodiscard]] std::string_view name() const override { return "rule_out"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Throws InputError unless the transitions have the shape that so many tags need.
void check_transitions(Index tags, Index rows, Index cols);

}  // namespace troupe::ops
