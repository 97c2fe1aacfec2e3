#pragma once

#include "launcher/arguments.h"
#include "launcher/hosts.h"

namespace troupe::launcher {

/// The ranks that the launcher is to start.
struct Ranks {
  /// Starting MPI takes half a second, and one worker on this machine needs none.
  [[nodiscard]] bool needs_mpi() const { return count > 1 || !hosts.empty(); }

  int count = 1;
  int servers = 0;
  Hosts hosts;                 ///< Empty for this machine alone.
  bool run_a_program = false;  ///< A user's, whose output is its own.
};

/// Throws InputError if the hosts cannot be read, or do not fit the numbers of workers and servers.
Ranks ranks_to_start(const Arguments& arguments);

}  // namespace troupe::launcher
