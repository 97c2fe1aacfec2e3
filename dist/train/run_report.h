#pragma once

#include <span>
#include <string>
#include <string_view>

#include "dist/train/gathering.h"

namespace troupe {

/// Where a run's logs go, and what they say of its ranks.
struct ReportTarget {
  const RunPaths& paths;
  const Gathering& gathering;
  int restarts = 0;
  std::span<const std::string> reasons;  ///< For each parameter's placement.
  Rank rank;
};

/// Writes report.html from the other logs in the folder. A run that is done has its summary there,
/// and gets its worst dev errors too.
void write_run_report(const Job& job, const ReportTarget& target, std::string_view state,
                      Index first_step, Index step);

}  // namespace troupe
