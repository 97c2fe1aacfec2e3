#pragma once

#include <deque>

#include "core/base/file.h"
#include "core/base/profile.h"
#include "dist/train/rank.h"

namespace troupe {

/// What the actors of one rank did between two moments. The ranks agree on the first.
struct Profile {
  std::deque<profile::Track> tracks;
  profile::Clock::time_point start;
  profile::Clock::time_point end;
};

/// Every rank calls this. Rank 0 writes all their tracks in the Trace Event format, which Perfetto
/// opens, and prints the time by op and the time spent waiting.
void report_profile(const Profile& mine, const Path& trace_file, Rank rank);

}  // namespace troupe
