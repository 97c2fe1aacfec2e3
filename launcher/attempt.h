#pragma once

#include <iostream>
#include <optional>
#include <string>

#include "core/base/seconds.h"
#include "dist/control/ending.h"
#include "launcher/arguments.h"

namespace troupe::launcher {

// What the launcher and the ranks both know of an attempt at a job.

/// The bounds on supervision, from the config or, for a program, from the command line.
struct Limits {
  /// The defaults, if the config cannot be read. The ranks will then say why.
  static Limits of(const Arguments& arguments);

  Seconds timeout;
  int max_restarts = 0;
};

/// What the launcher tells its ranks beside the command line, through the environment.
struct Briefing {
  /// Nothing, if no launcher started this process.
  static std::optional<Briefing> of_this_process();
  /// Keeps it from the processes that this one starts, which are no ranks.
  static void withdraw();
  /// NAME=VALUE
  [[nodiscard]] std::string to_variable() const;

  int restarts = 0;
  control::Stage reached = control::Stage::kStarting;  ///< By any attempt before.
  int servers = 0;     ///< Fewer than were asked for, if hosts were lost.
  std::string launch;  ///< See TrainRequest.
};

/// Prints the result or the error, and returns the exit status.
int announce(const control::Ending& ending, std::ostream& results = std::cout);

}  // namespace troupe::launcher
