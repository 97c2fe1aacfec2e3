#include "kernels/cuda/launch_queue.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/gpu.h"

namespace troupe::cuda {
namespace {

// More would keep an idle GPU waiting for little gain.
constexpr std::size_t kMostHeld = 3;

/// It may also say so of two views that only interleave, unless they have one stride.
bool overlap(ConstView a, ConstView b) {
  if (a.bytes() == 0 || b.bytes() == 0) return false;
  const auto start = [](ConstView view) { return reinterpret_cast<std::intptr_t>(view.data); };
  if (start(b) < start(a)) std::swap(a, b);
  const Index gap = start(b) - start(a);
  const Index pitch = a.stride * size_of(a.dtype);
  if (gap >= (a.rows - 1) * pitch + a.row_bytes()) return false;
  if (pitch == 0 || pitch != b.stride * size_of(b.dtype)) return true;
  return gap % pitch < a.row_bytes() || gap % pitch + b.row_bytes() > pitch;
}

bool any_overlap(std::span<const ConstView> some, std::span<const ConstView> others) {
  return std::ranges::any_of(some, [&](const ConstView& one) {
    return std::ranges::any_of(others, [&](const ConstView& other) { return overlap(one, other); });
  });
}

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

bool LaunchQueue::Launch::conflicts_with(const Job& job) const {
  return any_overlap(job.reads, writes) || any_overlap(job.writes, writes) ||
         any_overlap(job.writes, reads);
}

void LaunchQueue::add(const JobKernel& kernel, const Job& job) {
  if (job.parts == 0) return;
  Launch& launch = place_for(kernel, job);
  std::ranges::copy(job.bytes, &launch.parameter[sizeof(Index) + launch.jobs++ * kernel.job_bytes]);
  launch.parts = std::max(launch.parts, job.parts);
  launch.reads.insert(launch.reads.end(), job.reads.begin(), job.reads.end());
  launch.writes.insert(launch.writes.end(), job.writes.begin(), job.writes.end());
}

void LaunchQueue::flush() {
  while (held_ > 0) launch_oldest();
}

LaunchQueue::Launch& LaunchQueue::place_for(const JobKernel& kernel, const Job& job) {
  for (std::size_t at = held_; at > 0 && !launches_[at - 1].conflicts_with(job); --at) {
    Launch& held = launches_[at - 1];
    if (held.kernel.function == kernel.function && held.jobs < kernel.most_jobs) return held;
  }
  if (held_ == kMostHeld) launch_oldest();
  if (held_ == launches_.size()) launches_.emplace_back();
  Launch& fresh = launches_[held_++];
  fresh.kernel = kernel;
  fresh.jobs = fresh.parts = 0;
  fresh.parameter.assign(sizeof(Index) + kernel.most_jobs * kernel.job_bytes, std::byte{});
  fresh.reads.clear();
  fresh.writes.clear();
  return fresh;
}

void LaunchQueue::launch_oldest() {
  std::rotate(launches_.begin(), launches_.begin() + 1,
              launches_.begin() + static_cast<std::ptrdiff_t>(held_));
  auto& [kernel, jobs, parts, parameter, reads, writes] = launches_[--held_];
  std::memcpy(parameter.data(), &jobs, sizeof jobs);
  cudaLaunchAttribute attribute{};
  cudaLaunchConfig_t config =
      kernel.config(jobs * std::clamp<Index>(kernel.most_clusters / jobs, 1, parts), attribute);
  config.stream = stream_;
  check(kernel.launch(config, kernel.function, parameter.data()), "launching a kernel");
}

}  // namespace troupe::cuda
