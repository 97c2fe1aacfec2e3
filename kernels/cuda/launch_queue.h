#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <span>
#include <vector>

#include "kernels/cuda/view_set.h"

namespace troupe::cuda {

/// CUDA's limit on a kernel's parameters, on every GPU.
inline constexpr Index kMostParameterBytes = 4096;

/// What precedes the jobs in `Jobs`.
inline constexpr Index kJobsHeaderBytes = 16;

constexpr Index jobs_that_fit(Index job_bytes) {
  return (kMostParameterBytes - kJobsHeaderBytes) / job_bytes;
}

/// A kernel that takes `Jobs`; see jobs.cuh.
struct JobKernel {
  /// Launches a kernel whose parameter only the caller knows the type of.
  static cudaError_t launch_untyped(const cudaLaunchConfig_t& config, const void* function,
                                    void* jobs) {
    return cudaLaunchKernelExC(&config, function, &jobs);
  }

  const void* function = nullptr;
  decltype(&launch_untyped) launch = launch_untyped;
  Index job_bytes = 0;
  Index most_jobs = 1;  ///< In its parameter.
  Index threads = 0;
  bool takes_list = false;  ///< Whether any number more can come in device memory.
  Index blocks_in_cluster = 1;
  Index shared_bytes = 0;
  Index most_clusters = Index{1} << 16;  ///< For all jobs together.

  /// `attribute` must outlive the result.
  [[nodiscard]] cudaLaunchConfig_t config(Index clusters, cudaLaunchAttribute& attribute) const;
};

struct Job {
  std::span<const std::byte> bytes;
  Index parts = 0;
  std::span<const ConstView> reads;
  std::span<const ConstView> writes;
};

/// Holds a stream's latest launches back, so that a later job for the same kernel can join one. It
/// does so only if that changes no result: it must touch nothing that the jobs which it joins or
/// overtakes write, and write nothing that they read.
class LaunchQueue {
 public:
  /// Queues the copy of all that is staged and of a list of jobs, and returns the list's place.
  using Upload = std::function<const std::byte*(std::span<const std::byte> list)>;

  LaunchQueue(cudaStream_t stream, Upload upload) : stream_(stream), upload_(std::move(upload)) {}

  void add(const JobKernel& kernel, const Job& job);
  /// Launches all that is held.
  void flush();
  /// Launches all that other work on this memory may not overtake.
  void make_way(std::span<const ConstView> reads, std::span<const ConstView> writes);

 private:
  struct Launch {
    JobKernel kernel;
    Index jobs = 0;
    Index most_parts = 0;  ///< Of its largest job.
    Index all_parts = 0;
    std::vector<std::byte> list;
    ViewSet reads;
    ViewSet writes;
  };

  /// The number of held launches up to the last that conflicts with such work.
  [[nodiscard]] std::size_t must_precede(std::span<const ConstView> reads,
                                         std::span<const ConstView> writes) const;
  Launch& place_for(const JobKernel& kernel, const Job& job);
  void launch_oldest();

  cudaStream_t stream_;
  Upload upload_;
  std::vector<Launch> launches_;  ///< The oldest first. Those from `held_` on are spare.
  std::size_t held_ = 0;
};

}  // namespace troupe::cuda
