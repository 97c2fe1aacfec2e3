#pragma once

#include <string>
#include <vector>

#include "dist/plan/cost_model.h"
#include "kernels/device.h"

namespace troupe {

/// A plan, and why.
struct Proposal {
  Plan plan;
  std::vector<std::string> reasons;  ///< By parameter.
};

/// Places each parameter as the config asks, or else where it costs least. For a job that only
/// scores, there are no servers, and only a table's size counts. Throws InputError for a request
/// that cannot be met. `device` stands for every worker's.
Proposal propose_plan(const Job& job, Cluster cluster, const Device& device);

}  // namespace troupe
