#pragma once

// Checks of a device against the CPU, on the machine where it will be used.

#include <string>
#include <vector>

#include "kernels/device.h"

namespace troupe {

struct KernelCheck {
  std::string name;
  bool passed = false;
  std::string line;  ///< For a user: the name, and the largest difference or what went wrong.
};

/// One for each kernel. Each runs in float32 and float64, at sizes that are empty, odd and larger
/// than a block, and must leave the memory around its views alone. An error fails the check.
/// With `only`, it is that kernel alone.
std::vector<KernelCheck> check_kernels(Device& device, std::string_view only = {});

/// A few launches, from a lookup to an update, that show whether the device works at all.
KernelCheck check_tiny_step(Device& device);

}  // namespace troupe
