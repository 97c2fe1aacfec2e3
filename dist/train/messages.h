#pragma once

// What a rank's actors tell each other. A server has no Compute, and only rank 0 has a Reporter.
//
//   Loader -Task-> Exchange -PulledTask-> Compute
//                   |    ^                   |
//                   |    +---Contribution----+
//                   +-Report-> Reporter <-Outcome-+
//                   +-Order--> Writer ------------+, and a Receipt back to the Exchange
//
// The views in a PulledTask are lent to Compute until its last Contribution to that task.

#include <cstdint>
#include <variant>
#include <vector>

#include "core/nn/class_scores.h"
#include "core/optim/optimizer.h"
#include "dist/checkpoint/manifest.h"
#include "dist/train/carried_states.h"
#include "dist/train/share.h"

namespace troupe {

/// All ranks get tasks of the same kinds in the same order.
struct Task {
  enum class Kind : std::uint8_t {
    kTrain,   ///< One step.
    kScore,   ///< A batch of the dev set.
    kReview,  ///< The ranks add up their scores, and decide whether to save and whether to stop.
  };

  [[nodiscard]] bool trains() const { return kind == Kind::kTrain; }

  Kind kind{};
  Index step = 0;
  std::vector<Piece> pieces;     ///< This worker's part of the global batch.
  std::vector<WantedRows> rows;  ///< For each parameter that is a sparse table.
};

struct PulledTask {
  /// A parameter as the graph sees it: all of a dense one, or the wanted rows of a table.
  struct Binding {
    /// Where the sum over some of the pieces goes, if the task trains it. See TermLayout.
    [[nodiscard]] View term(Index number) const {
      return {gradient.slice_cols(number * term_step, 0).data, gradient.dtype, gradient.rows,
              gradient.cols, gradient.stride};
    }

    ConstView values;
    std::uint64_t version = 0;
    View gradient;        ///< The first term.
    Index term_step = 0;  ///< Elements from one term to the next.
  };

  Task task;
  std::vector<Binding> parameters;
  View loss;  ///< [1, 1] float64, which the pieces' losses are added to.
  Event ready;
  bool forgets_states = false;  ///< A step was not finite, so the streams' states may not be.
};

/// Part of a task is done. Each bucket of a step's dense gradients has one, and the last is for the
/// task as a whole.
struct Contribution {
  Event ready;
  bool is_last = false;
  nn::Tally tally;           ///< Without the loss.
  nn::ClassQueries queries;  ///< Yet to be scored against the output's table.
  CarriedStates carried;
};

struct StepReport {
  Index step = 0;
  double rate = 0;
  GradientSummary gradient;  ///< If it is not finite, the step was skipped.
  checkpoint::Totals totals;
};

struct Verdict {
  Index step = 0;
  nn::Metrics dev;  ///< Empty without a dev set.
  bool save = false;
};

using Report = std::variant<StepReport, Verdict>;

}  // namespace troupe
