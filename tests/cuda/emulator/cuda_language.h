#pragma once

// What nvcc adds to C++. The build includes it before each .cu file that g++ compiles.

// Defined before CUDA's headers, which otherwise make it an attribute that g++ ignores. The blocks
// of these kernels run one at a time, so they can share a static.
#define __shared__ static  // NOLINT(bugprone-reserved-identifier)

#include <cuda_runtime.h>

#include <boost/core/demangle.hpp>
#include <cmath>
#include <cstring>
#include <functional>
#include <memory>
#include <numbers>
#include <string>
#include <tuple>
#include <vector>

#include "tests/cuda/emulator/find_pointers.h"
#include "tests/cuda/emulator/intrinsics.h"

#ifndef __launch_bounds__
#define __launch_bounds__(...)  // NOLINT(bugprone-reserved-identifier)
#endif

inline void sincospi(double x, double* sine, double* cosine) {
  *sine = std::sin(x * std::numbers::pi);
  *cosine = std::cos(x * std::numbers::pi);
}

namespace troupe::emulator {

/// `pointers` are the addresses of the pointers that `thread` passes to the kernel. They are
/// checked, and changed so that the kernel can follow them.
cudaError_t queue_kernel(const std::string& name, const cudaLaunchConfig_t& config,
                         const std::vector<void*>& pointers, std::function<void()> thread);

/// A list of jobs in device memory holds pointers too, which are known only once it has arrived.
template <class Parameter>
void resolve_listed_jobs(Parameter& all, std::shared_ptr<void>& copy) {
  if constexpr (requires { all.listed; }) {
    if (all.listed == nullptr || copy) return;
    using Job = std::remove_cvref_t<decltype(*all.listed)>;
    const auto jobs = std::make_shared<std::vector<Job>>(all.listed, all.listed + all.count);
    std::vector<void*> pointers;
    find_pointers(*jobs, pointers);
    for (void* pointer : pointers) {
      unsigned long address = 0;
      std::memcpy(&address, pointer, sizeof address);
      if (address != 0) address = resolve_stored(address);
      std::memcpy(pointer, &address, sizeof address);
    }
    all.listed = jobs->data();
    copy = jobs;
  }
}

template <class... Parameters>
cudaError_t launch_kernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                          std::type_identity_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ...) <= 4096, "CUDA's limit on a kernel's parameters");
  const auto held = std::make_shared<std::tuple<Parameters...>>(arguments...);
  std::vector<void*> pointers;
  std::apply([&](auto&... each) { (find_pointers(each, pointers), ...); }, *held);
  // A kernel's own name is not in the program, and its first parameter tells most apart.
  using First = std::tuple_element_t<0, std::tuple<Parameters...>>;
  return queue_kernel(boost::core::demangle(typeid(First).name()), *config, pointers,
                      [kernel, held, list = std::make_shared<std::shared_ptr<void>>()] {
                        resolve_listed_jobs(std::get<0>(*held), *list);
                        std::apply(kernel, *held);
                      });
}

}  // namespace troupe::emulator

#define cudaLaunchKernelEx \
  ::troupe::emulator::launch_kernel  // NOLINT(readability-identifier-naming)
