#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "dist/plan/plan.h"
#include "kernels/device.h"

namespace troupe {

struct PlanRequest {
  Path config;
  std::vector<std::string> settings;  ///< KEY=VALUE
  Cluster cluster;
  bool as_json = false;
  std::string graph;  ///< "text" or "dot" asks for the model's graph instead.
  int threads = 1;    ///< For preparing the data.
};

/// What `troupe plan` prints. It reads the data, and starts and trains nothing.
std::string report_plan(const PlanRequest& request, Device& host);

}  // namespace troupe
