#pragma once

#include <memory>

#include "kernels/cuda/gpus.h"
#include "kernels/device.h"

namespace troupe::cuda {

/// What the plug-in gives the program. Both come from one build and share the C++ runtime, which
/// matches exceptions by the names of their types, so errors cross as they are.
struct Plugin {
  /// At least 1. Throws InputError if there is none.
  int (*count_gpus)();
  std::unique_ptr<Device> (*make_device)(int index, const CudaOptions& options);
};

/// The plug-in's one symbol. Its number rises with any change to the interfaces that cross.
using PluginEntry = const Plugin* (*)(KernelTable::Numbering numbering);
inline constexpr const char* kPluginEntryName = "troupe_cuda_plugin_3";

}  // namespace troupe::cuda
