#pragma once

#include <cstdint>
#include <vector>

#include "core/model/micro_batch.h"
#include "core/tensor/tensor.h"

namespace troupe {

/// All ranks get tasks of the same kinds in the same order.
struct Task {
  enum class Kind : std::uint8_t {
    kTrain,   ///< One step.
    kEncode,  ///< A block of the catalog on each worker, for the item tower, ahead of the dev set.
    kScore,   ///< A batch of the dev set.
    kReview,  ///< The ranks add up their scores, and decide whether to save and whether to stop.
  };

  [[nodiscard]] bool trains() const { return kind == Kind::kTrain; }

  Kind kind{};
  Index step = 0;
  std::vector<MicroBatch> micro_batches;  ///< This worker's part of the global batch.
  std::vector<WantedRows> rows;           ///< For each parameter that is a sparse table.
};

struct PulledTask {
  /// A parameter as the graph sees it: all of a dense one, or the wanted rows of a table.
  struct Binding {
    /// Where the sum over some of the micro-batches goes, if the task trains it. See TermLayout.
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
  View loss;  ///< [1, 1] float64, which the micro-batches' losses are added to.
  Event ready;
  bool forgets_states = false;  ///< A step was not finite, so the streams' states may not be.
  /// If set, the step before is not concluded, and this is its kernels::ClipFactor.
  const double* last_clip_factor = nullptr;
};

}  // namespace troupe
