#pragma once

// What a worker's actors tell each other. A task goes round like this:
//
//   Loader -Task-> Shard -PulledTask-> Compute -Contribution-> Exchange
//                    ^                   ^ |                      |
//                    +------Outcome------+-|----------------------+
//                    |                     +-Report-> Reporter
//                    +--Loans-> Writer <-Loans-+
//
// Views in a message are lent. Rows and loans are left alone until the sender has its credit back;
// gradients until the next task, which the Shard sends only after the update.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "core/nn/metrics.h"
#include "core/optim/optimizer.h"
#include "core/tensor/safetensors.h"
#include "dist/train/share.h"

namespace troupe {

struct Task {
  enum class Kind : std::uint8_t {
    kTrain,   ///< One step.
    kScore,   ///< A batch of the dev set, which stays within the worker.
    kReview,  ///< The ranks add up their scores, and decide whether to save and whether to stop.
  };

  Kind kind{};
  Index step = 0;
  Share share;
};

struct PulledTask {
  struct Rows {
    ConstView values;
    std::uint64_t version = 0;
  };

  Task task;
  std::vector<Rows> rows;  ///< For each parameter that is a sparse table, what the share needs.
};

/// A gradient that is zero but in some rows of a table.
struct RowGradient {
  int parameter = 0;
  std::vector<Index> ids;  ///< Distinct.
  ConstView values;
};

/// Gradients summed over some examples: a worker's share, or the global batch.
struct Gradients {
  View dense;  ///< One row, which holds those of all dense parameters in the registry's order.
  std::vector<RowGradient> tables;
};

struct Contribution {
  Index step = 0;
  nn::Tally tally;
  std::optional<Gradients> gradients;  ///< Without them, it is for a review.
};

struct StepReport {
  Index step = 0;
  Index examples = 0;
  Index tokens = 0;
  double rate = 0;
  GradientSummary gradient;  ///< If it is not finite, the step was skipped.
  double seconds = 0;
};

struct Update {
  StepReport report;
  StepSize size;
  Gradients gradients;
};

struct Verdict {
  Index step = 0;
  std::optional<nn::Metrics> dev;
  bool save = false;
};

/// The same on all ranks.
struct Outcome {
  std::variant<Update, Verdict> decision;
  bool ends_run = false;  ///< Before the Loader's last task.
};

using Report = std::variant<StepReport, Verdict>;

using Loans = std::vector<TensorLoan>;

}  // namespace troupe
