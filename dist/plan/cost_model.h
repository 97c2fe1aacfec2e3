#pragma once

// What a placement costs in each step. docs/scaling.md has the formulas.

#include "dist/plan/job.h"
#include "dist/plan/plan.h"
#include "dist/plan/usage.h"

namespace troupe {

namespace config {
class Cluster;
}

/// What falls on one rank. All is in bytes, and all but the memory is for each step.
struct Load {
  Load& operator+=(const Load& other);

  double sent = 0;
  double received = 0;
  double updated = 0;  ///< Of weights and moments.
  double weights = 0;  ///< With their moments and any index.
  double buffers = 0;
};

/// What a step waits for, besides the bytes.
struct Rounds {
  double count = 0;
  double messages = 0;  ///< That a rank sends in all of them.
};

struct Cost {
  Cost& operator+=(const Cost& other);

  Load worker;
  Load server;
  /// What passes the busiest link in turn. Of what goes both ways at once, one way counts.
  double link_bytes = 0;
  // Parameters share rounds, so these do not add up.
  Rounds of_bucket;
  Rounds of_rows;
  Rounds of_totals;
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

/// The time that a step spends on this, if none of it is hidden behind computing. The replicated
/// dense gradients go in so many buckets.
double seconds_of(const Cost& cost, const config::Cluster& links, Index buckets = 1);

}  // namespace troupe
