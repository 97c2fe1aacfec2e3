#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "kernels/check_rig.h"

namespace troupe {

/// The cases of `check_kernels` for attention, norms and positions, by the names of their kernels.
std::vector<std::pair<std::string_view, void (*)(CheckRig&)>> transformer_cases();

}  // namespace troupe
