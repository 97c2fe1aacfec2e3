#pragma once

#include <string_view>

#include "kernels/ruled_out.h"
#include "kernels/view.h"

namespace troupe::kernels {

/// Connectionist temporal classification: -log of the chance that a sequence's frames, each with a
/// softmax of its own, spell its labels once repeats are merged and blanks dropped. Where they
/// cannot, the loss and its gradient are 0. See kernels.h for what all kernels have in common.
struct CtcLoss {
  static constexpr std::string_view kName = "ctc_loss";
  ConstView logits;                      ///< [frames, classes]. The last class is the blank.
  const Index* offsets = nullptr;        ///< [sequences + 1], of the frames.
  const Index* labels = nullptr;         ///< One that is no class before the blank cannot be spelt.
  const Index* label_offsets = nullptr;  ///< [sequences + 1]
  Index most_labels = 0;                 ///< No sequence has more.
  View loss;                             ///< [sequences, 1]
  View slopes;                           ///< Like the logits: the gradient of their own loss.
};

/// The states that a sequence's frames pass through: its labels, with a blank around each.
struct CtcStates {
  constexpr CtcStates(const CtcLoss& args, Index sequence)
      : labels(args.labels + args.label_offsets[sequence]),
        size(2 * (args.label_offsets[sequence + 1] - args.label_offsets[sequence]) + 1),
        blank(args.logits.cols - 1) {}

  /// The class that the state emits, or -1 if there is none.
  [[nodiscard]] constexpr Index class_of(Index state) const {
    if (state % 2 == 0) return blank;
    const Index label = labels[state / 2];
    return label >= 0 && label < blank ? label : -1;
  }

  /// Whether a path may go from state - 2 to this one without the blank between them.
  [[nodiscard]] constexpr bool may_skip_to(Index state) const {
    return state % 2 == 1 && state >= 3 && state < size &&
           labels[state / 2] != labels[state / 2 - 1];
  }

  const Index* labels;
  Index size;
  Index blank;
};

}  // namespace troupe::kernels
