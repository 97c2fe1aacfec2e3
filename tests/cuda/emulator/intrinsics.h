#pragma once

// CUDA's built-in variables and functions. Generated kernels are compiled with this alone, so it
// includes nothing, and needs uint3 and dim3 to be declared before it.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

namespace troupe::emulator {

/// Waits for the whole warp, and returns the values of its 32 lanes.
const unsigned long* meet_warp(unsigned mask, unsigned long value);
void meet_block();
void meet_cluster();
unsigned own_lane();

/// The running block's dynamic shared memory.
void* own_shared_memory();
void* in_block_of_cluster(const void* shared, unsigned block);

/// For an address that a running kernel has read from memory.
unsigned long resolve_stored(unsigned long address);

}  // namespace troupe::emulator

/// Kernels load addresses with this, and nothing else, so they can be looked up as arguments are.
inline unsigned long __ldg(const unsigned long* address) {
  return troupe::emulator::resolve_stored(*address);
}

inline void __syncthreads() { troupe::emulator::meet_block(); }
inline void __threadfence() {}

// No other thread runs until this one stops, and so any change is atomic.

template <class T>
T atomicAdd(T* place, T term) {
  return (*place += term) - term;
}

inline unsigned atomicInc(unsigned* place, unsigned most) {
  const unsigned before = *place;
  *place = before >= most ? 0 : before + 1;
  return before;
}

inline void __cluster_barrier_arrive() {}
inline void __cluster_barrier_wait() { troupe::emulator::meet_cluster(); }

// These two stand for those of kernels/cuda/jit/loop.cuh, which are not C++.

inline void* shared_memory() { return troupe::emulator::own_shared_memory(); }

template <class T>
void store_in_block(T* place, int block, T value) {
  *static_cast<T*>(troupe::emulator::in_block_of_cluster(place, block)) = value;
}

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned lane) {
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  __builtin_memcpy(&value, &troupe::emulator::meet_warp(mask, bits)[lane % 32], sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned flipped) {
  return __shfl_sync(mask, value, troupe::emulator::own_lane() ^ flipped);
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
