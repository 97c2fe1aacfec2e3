#pragma once

// What nvcc adds to C++. The build includes it before each .cu file that g++ compiles.

// Defined before CUDA's headers, which otherwise make it an attribute that g++ ignores. The blocks
// of these kernels run one at a time, so they can share a static.
#define __shared__ static  // NOLINT(bugprone-reserved-identifier)

#include <cuda_runtime.h>

#include <functional>
#include <memory>
#include <tuple>
#include <vector>

#include "tests/cuda/emulator/find_pointers.h"
#include "tests/cuda/emulator/intrinsics.h"

namespace troupe::emulator {

/// `pointers` are the addresses of the pointers that `thread` passes to the kernel. They are
/// checked, and changed so that the kernel can follow them.
cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const std::vector<void*>& pointers,
                         std::function<void()> thread);

template <class... Parameters>
cudaError_t launch_kernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                          std::type_identity_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ...) <= 4096, "CUDA's limit on a kernel's parameters");
  const auto held = std::make_shared<std::tuple<Parameters...>>(arguments...);
  std::vector<void*> pointers;
  std::apply([&](auto&... each) { (find_pointers(each, pointers), ...); }, *held);
  return queue_kernel(*config, pointers, [kernel, held] { std::apply(kernel, *held); });
}

}  // namespace troupe::emulator

#define cudaLaunchKernelEx \
  ::troupe::emulator::launch_kernel  // NOLINT(readability-identifier-naming)
