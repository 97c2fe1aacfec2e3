#pragma once

#include <span>
#include <string>

#include "dist/train/run_folder.h"
#include "launcher/grid.h"

namespace troupe::launcher {

/// One run of a sweep.
struct Trial {
  Grid::Point point;
  RunPaths paths;
  std::string config;  ///< As YAML.
  std::string metric;  ///< That which the config chooses its model by, if it names one.
  bool has_failed = false;
};

/// The trials from the best to the worst by their summaries, then those that have none: as a table,
/// or as a line of JSON for each.
std::string rank_trials(std::span<const std::string> keys, std::span<const Trial> trials,
                        bool as_json);

}  // namespace troupe::launcher
