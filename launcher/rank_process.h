#pragma once

#include <ostream>
#include <span>

#include "launcher/arguments.h"

namespace troupe::launcher {

// The three ways in which this process may be a rank. Each returns the exit status, unless the
// process must end while some of its threads may be stuck.

/// With no coordinator.
int run_alone(std::span<char* const> words, std::ostream& results);

/// Under the launcher, which hosts the coordinator and prints how the job ended, and whose
/// arguments these are. For `troupe run`, this process becomes the program.
int run_for_launcher(char* program);

/// Under a bare mpirun or srun, where rank 0 does both.
int run_without_launcher(std::span<char* const> words);

/// Replaces this process with the program of `troupe run`. Throws InputError if it cannot.
[[noreturn]] void become_program(Arguments arguments);

}  // namespace troupe::launcher
