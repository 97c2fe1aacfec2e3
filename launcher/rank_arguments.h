#pragma once

// mpirun reads the arguments of the program that it runs: ":" starts another program, and --mca is
// taken for its own. So a rank has none, and gets the launcher's in its environment.

#include <span>
#include <string>
#include <vector>

namespace troupe::launcher {

/// As NAME=VALUE.
std::vector<std::string> variables_for_arguments(std::span<char* const> arguments);

/// Those that the launcher gave to this process.
std::vector<std::string> arguments_from_launcher();

}  // namespace troupe::launcher
