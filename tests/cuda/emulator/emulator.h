#pragma once

// Emulated GPUs, for tests. Linking this library is enough: `make_cuda_device` then loads the
// emulated build of the plug-in. docs/gpus.md says what it checks and what it misses.
//
// A broken rule ends the process with a message that starts with "emulated GPU:".

#include <cstdint>

#include "core/base/dtype.h"

namespace troupe::emulator {

/// The order in which blocks, warps and lanes run. kEachInTurn changes with every launch.
enum class ThreadOrder : std::uint8_t { kEachInTurn, kForward, kReverse, kShuffled };

/// For the kernels that run from now on. It starts as TROUPE_EMULATED_ORDER says.
void set_thread_order(ThreadOrder order);

/// What the host has asked of one GPU since the process began.
struct Counts {
  Index launches = 0;  ///< Of Troupe's own kernels.
  Index products = 0;  ///< By cuBLAS.
  Index nccl_operations = 0;
  Index bytes_uploaded = 0;
  Index bytes_downloaded = 0;
  Index host_waits = 0;
  Index allocations = 0;  ///< Of device and of pinned memory.

  Counts operator-(const Counts& before) const {
    return {launches - before.launches,
            products - before.products,
            nccl_operations - before.nccl_operations,
            bytes_uploaded - before.bytes_uploaded,
            bytes_downloaded - before.bytes_downloaded,
            host_waits - before.host_waits,
            allocations - before.allocations};
  }
};

Counts counts(int gpu);

}  // namespace troupe::emulator
