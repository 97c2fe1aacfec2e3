#pragma once

#include <string>

#include "dist/comm/communicator.h"

namespace troupe::launcher {

/// This program's path, as it was when this was first called. A rebuild may replace the file later.
const std::string& this_program();

/// The cores that this process may use, within its affinity mask and its cgroup's quota.
int usable_cores();

/// This rank's share of its host's cores, for which all ranks call it.
int share_of_cores(comm::Communicator& ranks);

/// For computing on so many cores. It stops at 8, past which a time step is too short to split and
/// more workers are the better use of cores.
int default_threads(int cores = usable_cores());

/// The width of the terminal that standard error reaches, or 0 if it reaches none.
int terminal_columns();

/// A rank's standard error leads to mpirun, so the launcher passes the width in this variable.
inline constexpr const char* kColumnsVariable = "TROUPE_TERMINAL_COLUMNS";

}  // namespace troupe::launcher
