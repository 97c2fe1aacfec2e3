#pragma once

// What a rank's actors tell each other. A server has no Compute, and only rank 0 has a Reporter.
//
//   Loader -Task-> Exchange -PulledTask-> Compute
//                   |    ^                   |
//                   |    +---Contribution----+
//                   +-Report-> Reporter <-Outcome-+
//                   +-Order--> Writer ------------+, and Answers back to the Exchange
//
// The views in a PulledTask are lent to Compute until its last Contribution to that task.

#include <variant>

#include "core/model/carried_states.h"
#include "dist/train/dev_scores.h"
#include "dist/train/training_step.h"

namespace troupe {

/// Part of a task is done. Each bucket of a step's dense gradients has one, and the last is for the
/// task as a whole.
struct Contribution {
  Event ready;
  bool is_last = false;
  BatchCounts counts;  ///< Of a step.
  BatchScores scores;  ///< Of a batch of the dev set.
  CarriedStates carried;
};

struct Verdict {
  /// As metrics.jsonl has it.
  [[nodiscard]] std::string to_line() const;

  Index step = 0;
  Index epoch = 0;
  Metrics dev;  ///< Empty without a dev set.
  bool save = false;
};

using Report = std::variant<StepReport, Verdict>;

}  // namespace troupe
