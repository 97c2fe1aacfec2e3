#pragma once

#include <chrono>

namespace troupe {

using Seconds = std::chrono::duration<double>;

}  // namespace troupe
