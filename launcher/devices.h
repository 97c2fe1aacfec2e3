#pragma once

#include <memory>

#include "dist/comm/communicator.h"
#include "dist/train/console.h"
#include "launcher/arguments.h"

namespace troupe::launcher {

/// The workers of a job on this machine that does not say: one for each GPU, or else one.
int default_workers(const Arguments& arguments);

/// All ranks call this. A worker gets a GPU by its place among its host's workers, in turn if they
/// are more than the GPUs. Null stands for the CPU, as for every server.
///
/// Replicas must round alike, so all workers get a GPU or none does. If one cannot, `--device cuda`
/// is a comm::SharedError, and `auto` says why on the console.
std::unique_ptr<Device> choose_gpu(const Arguments& arguments, comm::Communicator& ranks,
                                   Console& console);

}  // namespace troupe::launcher
