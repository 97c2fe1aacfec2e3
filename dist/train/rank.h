#pragma once

#include "dist/comm/communicator.h"
#include "dist/train/console.h"

namespace troupe {

/// What one rank of a job has to work with.
struct Rank {
  comm::Communicator& ranks;
  Device& device;
  Device& host;      ///< For tables that stay in host memory. It may be the same.
  Console& console;  ///< Only rank 0 writes to it.
};

}  // namespace troupe
