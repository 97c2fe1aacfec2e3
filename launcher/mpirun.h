#pragma once

#include <span>

#include "launcher/arguments.h"

namespace troupe::launcher {

/// Runs this program with these arguments as the ranks of a job, hosts its coordinator, and returns
/// its exit status. The ranks end if the launcher does, however that comes about.
int run_under_mpirun(const Ranks& ranks, std::span<char* const> arguments);

}  // namespace troupe::launcher
