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

/// A rank calls this before it starts MPI. On the launcher's host, Open MPI's shared memory then
/// lies in the scratch folder; on others, its own daemon removes it.
void use_scratch_folder();

}  // namespace troupe::launcher
