#pragma once

#include <vector>

#include "dist/plan/job.h"
#include "dist/plan/plan.h"

namespace troupe {

/// How many distinct rows of a table a step looks up, on average.
struct Usage {
  double by_worker = 0;
  double by_all = 0;
  /// The share of a worker's rows that the step before may have changed; see EarlyRows.
  double late_share = 1;
  // What the busiest owner is asked for over the mean, if the owners are workers or servers.
  double busiest_worker = 1;
  double busiest_server = 1;
};

/// What the first few batches show.
struct StepSample {
  std::vector<Usage> usage;  ///< By parameter. It is zero but for sparse tables.
  /// The tokens of a step's busiest worker over the mean. All wait for that one.
  double token_imbalance = 1;
};

StepSample sample_steps(const Job& job, Cluster cluster);

}  // namespace troupe
