#pragma once

#include <span>

namespace troupe::launcher {

/// Runs this program with these arguments as `ranks` processes on this machine, and returns the
/// job's exit status. The ranks end if the launcher does, however that comes about.
int run_under_mpirun(int ranks, std::span<char* const> arguments);

}  // namespace troupe::launcher
