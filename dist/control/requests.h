#pragma once

#include <atomic>

namespace troupe {

/// What a run is asked from outside. Any thread or signal handler may set these on any one rank.
struct Requests {
  std::atomic<bool> save = false;
  std::atomic<bool> stop = false;  ///< After a checkpoint.
};

}  // namespace troupe
