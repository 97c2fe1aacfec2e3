#pragma once

// What a placement costs in each step. docs/scaling.md has the formulas.

#include <vector>

#include "dist/plan/job.h"
#include "dist/plan/plan.h"

namespace troupe {

namespace config {
class Cluster;
}

/// How many distinct rows of a table a step looks up, on average.
struct Usage {
  double by_worker = 0;
  double by_all = 0;
};

/// By parameter, from the first few batches. It is zero but for sparse tables.
std::vector<Usage> sample_usage(const Job& job, int workers);

/// What falls on one rank. All is in bytes, and all but the memory is for each step.
struct Load {
  Load& operator+=(const Load& other);

  double sent = 0;
  double received = 0;
  double updated = 0;  ///< Of weights and moments.
  double weights = 0;  ///< With their moments and any index.
  double buffers = 0;
};

struct Cost {
  Cost& operator+=(const Cost& other);

  Load worker;
  Load server;
  int rounds = 0;  ///< That a step waits for. Parameters share them, so they do not add up.
};

/// The rows that a table has or will have, and the keys that it knows if it is keyed.
struct Extent {
  double rows = 0;
  double keys = 0;
};

Cost cost_of(const Job& job, Cluster cluster, int parameter, Placement placement, Usage usage,
             Extent extent);

/// Of agreeing on the loss and the norm.
Cost cost_of_totals(Cluster cluster);

/// The time that a step spends on this, if none of it is hidden behind computing.
double seconds_of(const Cost& cost, Cluster cluster, const config::Cluster& links);

}  // namespace troupe
