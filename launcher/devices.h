#pragma once

#include <memory>
#include <string>

#include "dist/comm/communicator.h"
#include "launcher/arguments.h"

namespace troupe::launcher {

/// The workers of a job on this machine that does not say: one for each GPU, or else one.
int default_workers(const Arguments& arguments);

struct DeviceChoice {
  std::unique_ptr<Device> gpu;  ///< Null stands for the CPU, as for every server.
  std::string note;             ///< What `auto` chose, and why.
};

/// All ranks call this. A worker gets a GPU by its place among its host's workers, in turn if they
/// are more than the GPUs.
///
/// Replicas must round alike, so all workers get a GPU or none does. If one cannot, `--device cuda`
/// is a comm::SharedError, and `auto` takes the CPU.
DeviceChoice choose_device(const Arguments& arguments, comm::Communicator& ranks);

}  // namespace troupe::launcher
