#include "kernels/cuda/launch_queue.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/gpu.h"

namespace troupe::cuda {
namespace {

// It bounds the search for a place, and how long an idle GPU is kept waiting.
constexpr std::size_t kMostHeld = 16;
constexpr Index kMostListedJobs = 1024;

}  // namespace

cudaLaunchConfig_t JobKernel::config(Index clusters, cudaLaunchAttribute& attribute) const {
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {static_cast<unsigned>(blocks_in_cluster), 1, 1};
  return {.gridDim = dim3(clusters * blocks_in_cluster),
          .blockDim = dim3(threads),
          .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes),
          .attrs = &attribute,
          .numAttrs = blocks_in_cluster > 1 ? 1U : 0U};
}

void LaunchQueue::add(const JobKernel& kernel, const Job& job) {
  if (job.parts == 0) return;
  Launch& launch = place_for(kernel, job);
  ++launch.jobs;
  launch.most_parts = std::max(launch.most_parts, job.parts);
  launch.all_parts += job.parts;
  launch.list.insert(launch.list.end(), job.bytes.begin(), job.bytes.end());
  launch.reads.add(job.reads);
  launch.writes.add(job.writes);
}

void LaunchQueue::flush() {
  while (held_ > 0) launch_oldest();
  upload_({});
}

void LaunchQueue::make_way(std::span<const ConstView> reads, std::span<const ConstView> writes) {
  for (std::size_t left = must_precede(reads, writes); left > 0; --left) launch_oldest();
}

std::size_t LaunchQueue::must_precede(std::span<const ConstView> reads,
                                      std::span<const ConstView> writes) const {
  std::size_t count = held_;
  for (; count > 0; --count) {
    const Launch& held = launches_[count - 1];
    if (held.writes.overlaps(reads) || held.writes.overlaps(writes) ||
        held.reads.overlaps(writes)) {
      break;
    }
  }
  return count;
}

LaunchQueue::Launch& LaunchQueue::place_for(const JobKernel& kernel, const Job& job) {
  const Index most_jobs = kernel.takes_list ? kMostListedJobs : kernel.most_jobs;
  for (std::size_t at = must_precede(job.reads, job.writes); at < held_; ++at) {
    Launch& held = launches_[at];
    if (held.kernel.function == kernel.function && held.jobs < most_jobs) return held;
  }
  if (held_ == kMostHeld) launch_oldest();
  if (held_ == launches_.size()) launches_.emplace_back();
  Launch& fresh = launches_[held_++];
  fresh.kernel = kernel;
  fresh.jobs = fresh.most_parts = fresh.all_parts = 0;
  fresh.list.clear();
  fresh.reads.clear();
  fresh.writes.clear();
  return fresh;
}

void LaunchQueue::launch_oldest() {
  std::rotate(launches_.begin(), launches_.begin() + 1,
              launches_.begin() + static_cast<std::ptrdiff_t>(held_));
  const auto& [kernel, jobs, most_parts, all_parts, list, reads, writes] = launches_[--held_];
  struct {
    Index count;
    const std::byte* listed;
    std::array<std::byte, kMostParameterBytes - kJobsHeaderBytes> jobs;
  } parameter{jobs};
  const bool fits = jobs <= kernel.most_jobs;
  if (fits) std::ranges::copy(list, parameter.jobs.begin());
  parameter.listed = upload_(std::span(list).first(fits ? 0 : list.size()));
  // All jobs get equally many blocks, and one large job should not make the others' mostly idle.
  const Index parts = std::min(most_parts, std::max<Index>(4 * all_parts / jobs, 64));
  cudaLaunchAttribute attribute{};
  cudaLaunchConfig_t config =
      kernel.config(jobs * std::clamp<Index>(kernel.most_clusters / jobs, 1, parts), attribute);
  config.stream = stream_;
  check(kernel.launch(config, kernel.function, &parameter), "launching a kernel");
}

}  // namespace troupe::cuda
