#pragma once

#include <memory>

#include "kernels/device.h"

namespace troupe {

/// The host's processor, with the widest vectors it has. Its streams share `threads` threads,
/// counting the one that launches a kernel.
std::unique_ptr<Device> make_cpu_device(int threads = 1);

/// The width of the vectors that the CPU's kernels use on this machine.
int cpu_vector_bits();

}  // namespace troupe
