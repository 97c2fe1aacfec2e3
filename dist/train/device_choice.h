#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/base/file.h"
#include "dist/comm/communicator.h"
#include "kernels/cuda/gpus.h"

namespace troupe {

struct DeviceRequest {
  enum class Kind : std::uint8_t { kAuto, kCpu, kCuda };

  Kind kind = Kind::kAuto;
  ProductPrecision products{};
  int servers = 0;  ///< So many of the last ranks.
  /// The folder of a model that is to predict, which may need all of it on the device.
  std::optional<Path> predicts_with;
};

struct DeviceChoice {
  std::unique_ptr<Device> gpu;  ///< Null stands for the CPU, as for every server.
  std::string note;             ///< What `auto` chose, and why.
};

/// All ranks call this. A worker gets a GPU by its place among its host's workers, in turn if they
/// are more than the GPUs.
///
/// Replicas must round alike, so all workers get a GPU or none does. If one cannot, `--device cuda`
/// is a comm::SharedError, and `auto` takes the CPU.
DeviceChoice choose_device(const DeviceRequest& request, comm::Communicator& ranks);

}  // namespace troupe
