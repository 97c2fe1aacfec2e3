#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "dist/train/rank.h"

namespace troupe {

struct TrainRequest {
  Path config;
  std::vector<std::string> settings;  ///< KEY=VALUE
  Path out;
  bool overwrite = false;
  int servers = 0;  ///< So many of the last ranks.
};

/// Every rank of the job calls this. On rank 0 it returns the run's summary, as a line of JSON.
///
/// A fault in the request, the config or the data is a comm::SharedError, which comes before
/// anything is written.
std::string train(const TrainRequest& request, Rank rank);

struct EvalRequest {
  Path model;
  std::vector<std::string> settings;
  std::vector<std::string> files;  ///< Paths or globs.
};

/// Every rank calls this, and scores its share of the examples. Returns the metrics of all of them,
/// as a line of JSON.
std::string evaluate(const EvalRequest& request, Rank rank);

}  // namespace troupe
