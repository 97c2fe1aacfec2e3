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
  Index host_waits = 0;   ///< Those that leave the GPU with no kernel to run.
  Index allocations = 0;  ///< Of device and of pinned memory.
  Index uploads = 0;
  /// NCCL operations that a kernel of another stream may run beside: no event orders the two.
  Index overlapped_operations = 0;
  Index waits_behind_work = 0;  ///< The host's other waits.
  Index work_behind_waits = 0;  ///< The kernels and products that those left queued, in all.

  Counts operator-(const Counts& before) const {
    Counts left = *this;
    for (Index Counts::* count :
         {&Counts::launches, &Counts::products, &Counts::nccl_operations, &Counts::bytes_uploaded,
          &Counts::bytes_downloaded, &Counts::host_waits, &Counts::allocations, &Counts::uploads,
          &Counts::overlapped_operations, &Counts::waits_behind_work, &Counts::work_behind_waits}) {
      left.*count -= before.*count;
    }
    return left;
  }
};

Counts counts(int gpu);

}  // namespace troupe::emulator
