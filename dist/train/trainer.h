#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "dist/train/rank.h"

namespace troupe {

/// What to do if the folder holds one.
enum class EarlierRun : std::uint8_t { kRefuse, kOverwrite, kResume };

struct TrainRequest {
  Path config;
  std::vector<std::string> settings;  ///< KEY=VALUE
  Path out;
  EarlierRun earlier_run = EarlierRun::kRefuse;
  int servers = 0;   ///< So many of the last ranks.
  int restarts = 0;  ///< By the launcher, so far.
  bool profiles = false;
  /// A random name that all of a launcher's attempts share. Without one, the attempt's own serves.
  std::string launch;
  bool has_trained = false;  ///< In an earlier attempt, which made the folder this launch's own.
};

struct TrainResult {
  bool was_stopped = false;  ///< On request, with its state saved.
  std::string summary;       ///< If it was not: on rank 0, a line of JSON.
};

/// Every rank of the job calls this.
///
/// A fault in the request, the config, the data or the checkpoints is a comm::SharedError, which
/// comes before anything is written.
TrainResult train(const TrainRequest& request, Rank rank);

struct EvalRequest {
  Path model;
  std::vector<std::string> settings;
  std::vector<std::string> files;  ///< Paths or globs.
  bool by_class = false;
};

/// Every rank calls this, and scores its share of the examples. Returns the metrics of all of them,
/// as a line of JSON.
std::string evaluate(const EvalRequest& request, Rank rank);

}  // namespace troupe
