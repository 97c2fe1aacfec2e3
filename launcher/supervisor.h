#pragma once

#include <ostream>
#include <span>

#include "launcher/arguments.h"

namespace troupe::launcher {

struct Departure {
  int status = 0;
  bool was_signalled = false;  ///< To stop, which may have come too late to stop anything.
};

/// Carries out the command line `words`, and prints its result to `results`.
///
/// For a job, it runs this program or a user's as the ranks, hosts their coordinator, passes
/// signals on, and starts them again if one is lost. The ranks end if the launcher does, however
/// that comes about.
Departure launch(const Arguments& arguments, std::span<char* const> words, std::ostream& results);

}  // namespace troupe::launcher
