#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/keeper.h"
#include "launcher/ranks.h"

namespace troupe::launcher {

/// What runs this program as these ranks. `variables` are added to the environment, as NAME=VALUE.
CommandLine command_for(const Ranks& ranks, std::span<char* const> arguments,
                        std::vector<std::string> variables);

/// What ends with 0 if the host can run this program.
CommandLine probe_for(const Host& host);

}  // namespace troupe::launcher
