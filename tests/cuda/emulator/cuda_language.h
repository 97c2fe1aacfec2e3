#pragma once

// What nvcc adds to C++. The build includes it before each .cu file that g++ compiles.

// Defined before CUDA's headers, which otherwise make it an attribute that g++ ignores. Blocks run
// one at a time, so they can share a static.
#define __shared__ static  // NOLINT(bugprone-reserved-identifier)

#include <cuda_runtime.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <tuple>
#include <vector>

#include "tests/cuda/emulator/find_pointers.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

namespace troupe::emulator {

using WarpValues = std::array<std::uint64_t, 32>;

/// Waits for the whole warp, and returns the value of each lane.
const WarpValues& meet_warp(unsigned mask, std::uint64_t value);
void meet_block();
unsigned own_lane();

/// `pointers` are the addresses of the pointers that `thread` passes to the kernel. They are
/// checked, and changed so that the kernel can follow them.
cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const std::vector<void*>& pointers,
                         std::function<void()> thread);

/// For an address that a running kernel has read from memory.
std::uintptr_t resolve_stored(std::uintptr_t address);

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

template <class T>
T value_of_lane(unsigned mask, T value, unsigned lane) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, &meet_warp(mask, bits)[lane % 32], sizeof value);
  return value;
}

}  // namespace troupe::emulator

/// Kernels load addresses with this, and nothing else, so they can be looked up as arguments are.
inline unsigned long __ldg(const unsigned long* address) {
  return troupe::emulator::resolve_stored(*address);
}

#define cudaLaunchKernelEx ::troupe::emulator::launch_kernel

inline void __syncthreads() { troupe::emulator::meet_block(); }
inline void __syncwarp() { troupe::emulator::meet_warp(~0U, 0); }
inline int __popc(unsigned bits) { return std::popcount(bits); }

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned lane) {
  return troupe::emulator::value_of_lane(mask, value, lane);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned flipped) {
  return __shfl_sync(mask, value, troupe::emulator::own_lane() ^ flipped);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = troupe::emulator::own_lane();
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

inline unsigned __match_any_sync(unsigned mask, unsigned value) {
  unsigned alike = 0;
  for (unsigned lane = 0; const std::uint64_t other : troupe::emulator::meet_warp(mask, value)) {
    alike |= (other == value ? 1U : 0U) << lane++;
  }
  return alike;
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
