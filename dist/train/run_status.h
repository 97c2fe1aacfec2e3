#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/file.h"

namespace troupe {

/// What status.json says.
struct RunStatus {
  struct RankEntry {
    std::string role;
    std::string host;
    Index pid = 0;
  };

  /// Nothing, if the file is missing or is not a run's.
  static std::optional<RunStatus> read(const Path& path);
  [[nodiscard]] std::string to_text() const;

  /// A job that ended in its start-up has left nothing but this and its report.
  [[nodiscard]] bool has_started() const { return !ranks.empty(); }

  std::string state;  ///< "running", "done", "stopped" or "failed"
  Index step = 0;
  Index total_steps = 0;
  Index checkpoint_step = 0;
  int restarts = 0;
  int coordinator_port = 0;  ///< 0 if none watches the job.
  std::vector<RankEntry> ranks;
  std::string launch;  ///< Tells this job, with its restarts, from any other in the folder.
  std::string error;   ///< Why it failed.
};

}  // namespace troupe
