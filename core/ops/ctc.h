#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// What becomes of a target that has too many labels for its frames.
enum class Unfit : std::uint8_t {
  kRefused,
  kPassedOver,  ///< It has no loss, so the caller is to report it.
};

constexpr std::string_view name_of(Unfit unfit) {
  return unfit == Unfit::kRefused ? "refused" : "passed over";
}

/// For each sequence of frames, the CTC loss of its sequence of labels. The last column of the
/// logits is the blank. A target with a label that has no column before that has no loss. Negative
/// labels are padding.
Value ctc_loss(Value logits, Value labels, Unfit unfit);

/// One for each label, and one for the blank between two that are equal.
Index frames_needed(std::span<const Index> labels);
/// Throws InputError if there are fewer frames.
void check_target_fits(std::span<const Index> labels, Index frames);

/// Inputs: the logits and the labels. Outputs: the loss, and its gradient by the logits. That needs
/// sums for each pair of a frame and a label, which fit no matrix, so it is found along with the
/// loss.
struct CtcLoss final : OpKind<CtcLoss> {
  Unfit unfit{};
  static constexpr std::tuple kAttributes{Attribute("unfit", &CtcLoss::unfit)};

  [[nodiscard]] std::string_view name() const override { return "ctc_loss"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
