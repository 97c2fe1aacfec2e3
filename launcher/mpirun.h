#pragma once

#include <span>

#include "launcher/arguments.h"
#include "launcher/hosts.h"

namespace troupe::launcher {

/// The ranks that the launcher is to start.
struct Ranks {
  int count = 1;
  Hosts hosts;  ///< Empty for this machine alone.
};

/// Throws InputError if the hosts cannot be read, or do not fit the numbers of workers and servers.
Ranks ranks_to_start(const Arguments& arguments);

/// Runs this program with these arguments as the ranks of a job, hosts its coordinator, and returns
/// its exit status. The ranks end if the launcher does, however that comes about.
int run_under_mpirun(const Ranks& ranks, std::span<char* const> arguments);

}  // namespace troupe::launcher
