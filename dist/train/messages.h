#pragma once

// What a rank's actors tell each other. A server has no Compute, and only rank 0 has a Reporter.
//
//   Loader -Task-> Exchange -PulledTask-> Compute
//                   |    ^                   |
//                   |    +---Contribution----+
//                   +-Report-> Reporter
//
// The views in a PulledTask are lent to Compute until its last Contribution to that task.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "core/nn/class_scores.h"
#include "core/optim/optimizer.h"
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
    ConstView values;
    std::uint64_t version = 0;
    View gradient;  ///< Where the sum over the pieces goes, if the task trains it.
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
};

struct StepReport {
  Index step = 0;
  Index examples = 0;
  Index tokens = 0;
  double rate = 0;
  GradientSummary gradient;  ///< If it is not finite, the step was skipped.
  Index staleness = 0;       ///< The steps before it that were still open when it pulled.
  double seconds = 0;
};

struct Verdict {
  Index step = 0;
  std::optional<nn::Metrics> dev;
  bool save = false;
};

using Report = std::variant<StepReport, Verdict>;

}  // namespace troupe
