#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/arguments.h"
#include "launcher/hosts.h"
#include "launcher/keeper.h"

namespace troupe::launcher {

/// The ranks that the launcher is to start.
struct Ranks {
  /// Starting MPI takes half a second, and one worker on this machine needs none.
  [[nodiscard]] bool needs_mpi() const { return count > 1 || !hosts.empty(); }

  int count = 1;
  int servers = 0;
  Hosts hosts;  ///< Empty for this machine alone.
};

/// Throws InputError if the hosts cannot be read, or do not fit the numbers of workers and servers.
Ranks ranks_to_start(const Arguments& arguments);

/// Its path as it was when this was first called. A rebuild may replace the file later.
const std::string& this_program();

/// What runs this program as these ranks. `variables` are added to the environment, as NAME=VALUE.
CommandLine command_for(const Ranks& ranks, std::span<char* const> arguments,
                        std::vector<std::string> variables);

/// A rank calls this before it starts MPI. On the launcher's host, Open MPI's shared memory then
/// lies in the scratch folder; on others, its own daemon removes it.
void use_scratch_folder();

}  // namespace troupe::launcher
