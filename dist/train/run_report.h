#pragma once

#include <span>
#include <string>
#include <string_view>

#include "dist/train/rendezvous.h"
#include "dist/train/run_status.h"

namespace troupe {

/// Where a run's logs go, and what they say of its ranks.
struct ReportTarget {
  const RunPaths& paths;
  const RunFolder& folder;
  const Rendezvous& rendezvous;
  std::string_view launch;
  int restarts = 0;
  std::span<const std::string> reasons;  ///< For each parameter's placement.
  Rank rank;
};

/// What only a job's ranks know of it.
struct ReportDetails {
  const Job& job;
  const ReportTarget& target;
  Index first_step = 0;  ///< The last before this attempt.
};

/// Writes report.html from the other logs in the folder. The details add the placement, and for a
/// run that is done, its summary and its worst dev errors.
void write_run_report(const RunPaths& paths, const RunStatus& status,
                      const ReportDetails* details = nullptr);

}  // namespace troupe
