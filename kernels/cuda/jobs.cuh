#pragma once

// How one launch does the work of several. NVRTC reads this file too, so it includes nothing.

namespace troupe::cuda {

/// A kernel's only parameter. Jobs are plain structs, aligned to 8 bytes.
template <class Job, int kMost>
struct Jobs {
  /// In the parameter, or if there are more than fit it, in device memory.
  __device__ const Job& operator[](unsigned number) const {
    return listed == nullptr ? jobs[number] : listed[number];
  }

  long count;
  const Job* listed;
  Job jobs[kMost];  // NOLINT(modernize-avoid-c-arrays)
};

/// A job's work comes in parts, which the grid's blocks, or clusters of them, take in turn.
/// Neighbouring blocks serve different jobs, so that all jobs start at once.
struct Turn {
  __device__ explicit Turn(long jobs, unsigned blocks_in_cluster = 1)
      : job(blockIdx.x / blocks_in_cluster % static_cast<unsigned>(jobs)),
        first(blockIdx.x / blocks_in_cluster / static_cast<unsigned>(jobs)),
        step(gridDim.x / blocks_in_cluster / static_cast<unsigned>(jobs)) {}

  unsigned job;
  unsigned first;  ///< This block's first part.
  unsigned step;   ///< From one of its parts to the next.
};

}  // namespace troupe::cuda
