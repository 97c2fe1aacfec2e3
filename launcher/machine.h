#pragma once

#include <string>

#include "core/base/cores.h"
#include "dist/comm/communicator.h"

namespace troupe::launcher {

/// This program's path, as it was when this was first called. A rebuild may replace the file later.
const std::string& this_program();

/// This rank's share of its host's cores, for which all ranks call it.
int share_of_cores(comm::Communicator& ranks);

/// The width of the terminal that standard error reaches, or 0 if it reaches none.
int terminal_columns();

/// A rank's standard error leads to mpirun, so the launcher passes the width in this variable.
inline constexpr const char* kColumnsVariable = "TROUPE_TERMINAL_COLUMNS";

}  // namespace troupe::launcher
