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
  std::string_view
      device_note;  ///< Why that device, if not empty. It is printed once the input is good.
};

}  // namespace troupe
