#pragma once

#include "dist/plan/planner.h"

namespace troupe {

/// What a plan will take, worked out in one process.
struct Forecast {
  std::vector<Extent> extents;  ///< By parameter.
  Cost cost;                    ///< Of all parameters.
  double base_bytes = 0;        ///< What each rank holds besides: the program and the data.
  double activation_bytes = 0;  ///< On each worker.
  double host_table_bytes = 0;  ///< Of the tables that a worker with a GPU keeps on its host.
  double exchange_seconds = 0;
  double token_imbalance = 1;  ///< See StepSample.

  [[nodiscard]] const Load& load(bool is_worker) const {
    return is_worker ? cost.worker : cost.server;
  }
  [[nodiscard]] double memory(bool is_worker) const {
    return base_bytes + load(is_worker).weights + load(is_worker).buffers +
           (is_worker ? activation_bytes : 0);
  }
};

/// How to find the size of a table of raw keys.
enum class KeyCount : std::uint8_t {
  kCounted,
  kAllDistinct,  ///< An upper bound, which reads no data.
};

/// Call it soon after making the job, whose size it takes from that of the process. It makes no
/// weights, and only lays out a batch on `host`.
Forecast forecast(const Job& job, const Plan& plan, Device& host,
                  KeyCount keys = KeyCount::kCounted);

}  // namespace troupe
