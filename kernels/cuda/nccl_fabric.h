#pragma once

#include <memory>
#include <string>

#include "kernels/cuda/gpu.h"
#include "kernels/fabric.h"

namespace troupe::cuda {

/// Loads NCCL from `library`, or the usual one if that is empty. Null if there is none, or it is
/// older than 2.27.
std::unique_ptr<Fabric> open_nccl(std::shared_ptr<Gpu> gpu, std::string device_name,
                                  const std::string& library);

}  // namespace troupe::cuda
