#pragma once

#include <span>

#include "launcher/mpirun.h"

namespace troupe::launcher {

/// Runs this program with these words as the ranks of a job, hosts its coordinator, passes signals
/// on, and starts the job again if a rank is lost. Returns the exit status. The ranks end if the
/// launcher does, however that comes about.
int supervise(const Arguments& arguments, Ranks ranks, std::span<char* const> words);

}  // namespace troupe::launcher
