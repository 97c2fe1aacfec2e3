#pragma once

// Starting a kernel, and the two usual ways to deal a matrix to its threads.

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/jobs.cuh"
#include "kernels/cuda/pack.cuh"

namespace troupe::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;
inline constexpr Index kMostBlocksInY = 65535;

struct Grid {
  dim3 blocks;
  dim3 threads;
};

/// An empty grid, which CUDA refuses, is passed over.
template <class... Parameters>
void launch(CudaStream& stream, void (*kernel)(Parameters...), const Grid& grid,
            std::type_identity_t<Parameters>... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = grid.threads;
  config.stream = stream.handle();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/// Launches a job of `parts` blocks, which may join others; see LaunchQueue.
template <class Args, int kMost>
void submit(CudaStream& stream, void (*kernel)(Jobs<Args, kMost>), const Args& args, Index parts,
            std::initializer_list<ConstView> reads, std::initializer_list<ConstView> writes) {
  using All = Jobs<Args, kMost>;
  const auto start = [](const cudaLaunchConfig_t& config, const void* function, void* jobs) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): CUDA's own type for a kernel.
    const auto typed = reinterpret_cast<void (*)(All)>(const_cast<void*>(function));
    return cudaLaunchKernelEx(&config, typed, *static_cast<All*>(jobs));
  };
  stream.submit({reinterpret_cast<const void*>(kernel), start, sizeof args, kMost, kBlock, true},
                {std::as_bytes(std::span(&args, 1)), parts, reads, writes});
}

/// The parameter of a kernel that is given all its jobs at once.
template <int kMost, class Args>
Jobs<Args, kMost> jobs_of(CudaStream& stream, const std::vector<Args>& list) {
  Jobs<Args, kMost> all{std::ssize(list)};
  if (all.count > kMost) {
    all.listed = stream.stage_own<Args>(list);
  } else {
    std::ranges::copy(list, std::begin(all.jobs));
  }
  return all;
}

/// Whether a job on these views moves 16 bytes at once.
inline bool are_wide(std::initializer_list<ConstView> views) {
  return views.begin()->dtype == DType::kFloat32 && std::ranges::all_of(views, takes_wide_packs);
}

inline Index blocks_for_packs(ConstView view, bool is_wide) {
  return ceil_div(view.rows * view.cols / (is_wide ? kWideLanes : 1), kBlock);
}

/// Calls body(P()) with the pack that a job moves.
template <class T, class Body>
TROUPE_MATH void with_job_pack(bool is_wide, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_wide) return body(WidePack());
  }
  body(Pack<T, 1>());
}

/// Calls body(P(), row, col) for this thread's packs of a job's matrix.
template <class T, class Body>
TROUPE_MATH void for_job_packs(const Turn& turn, bool is_wide, Index rows, Index cols,
                               const Body& body) {
  with_job_pack<T>(is_wide, [&]<class P>(P pack) {
    const Index packs = cols / P::kLanes;
    for (Index at = Index{turn.first} * kBlock + threadIdx.x; at < rows * packs;
         at += Index{turn.step} * kBlock) {
      const Index row = at / packs;
      body(pack, row, (at - row * packs) * P::kLanes);
    }
  });
}

/// The least power of two that reaches `count`, but not above `most`.
inline Index threads_for(Index count, Index most) {
  return static_cast<Index>(std::bit_ceil<std::uint64_t>(std::clamp<Index>(count, 1, most)));
}

// A thread for each pack. Neighbouring threads take neighbouring packs of a row.

template <class P>
Grid pack_grid(Index rows, Index cols) {
  const Index packs = cols / P::kLanes;
  const Index across = threads_for(packs, rows < kBlock / kWarp ? kBlock : kWarp);
  const Index down = threads_for(rows, kBlock / across);
  return {dim3(ceil_div(rows, down), std::min(ceil_div(packs, across), kMostBlocksInY)),
          dim3(across, down)};
}

TROUPE_MATH Index own_row() { return Index{blockIdx.x} * blockDim.y + threadIdx.y; }

/// Calls body(row, col) for this thread's packs.
template <class P, class Body>
TROUPE_MATH void for_own_packs(Index rows, Index cols, const Body& body) {
  const Index row = own_row();
  if (row >= rows) return;
  const Index step = Index{gridDim.y} * blockDim.x * P::kLanes;
  for (Index col = (Index{blockIdx.y} * blockDim.x + threadIdx.x) * P::kLanes; col < cols;
       col += step) {
    body(row, col);
  }
}

// A team of threads for each row: a warp, or for a wide row a whole block. Its row is `own_row()`.

inline Grid team_grid(Index rows, Index cols) {
  constexpr Index kWidestForAWarp = 1024;
  const Index team = cols <= kWidestForAWarp ? kWarp : kBlock;
  const Index down = threads_for(rows, kBlock / team);
  return {dim3(ceil_div(rows, down)), dim3(team, down)};
}

/// Calls body(col) for this thread's share of its team's row.
template <class P, class Body>
TROUPE_MATH void for_team_packs(Index cols, const Body& body) {
  const Index step = Index{blockDim.x} * P::kLanes;
  for (Index col = Index{threadIdx.x} * P::kLanes; col < cols; col += step) body(col);
}

// In these reductions every thread takes part and gets the same result. `combine` is commutative.

/// Over each run of `kWidth` lanes.
template <int kWidth = kWarp, class T, class Combine>
TROUPE_MATH T warp_reduce(T value, const Combine& combine) {
#pragma unroll
  for (int distance = kWidth / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <class T, class Combine>
TROUPE_MATH T team_reduce(T value, const Combine& combine) {
  value = warp_reduce(value, combine);
  if (blockDim.x == kWarp) return value;
  __shared__ T of_warps[kBlock / kWarp];  // NOLINT(modernize-avoid-c-arrays)
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, of_warps[warp]);
  __syncthreads();  // The next reduction writes there again.
  return value;
}

template <class T>
TROUPE_MATH T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

template <class T>
TROUPE_MATH T team_sum(T value) {
  return team_reduce(value, [](T a, T b) { return a + b; });
}

template <class T>
TROUPE_MATH T team_max(T value) {
  return team_reduce(value, [](T a, T b) { return larger(a, b); });
}

/// The sum over a row of the packs term(col).
template <class P, class Term>
TROUPE_MATH P::Element row_sum(Index cols, const Term& term) {
  P total(0);
  for_team_packs<P>(cols, [&](Index col) { total = total + term(col); });
  return team_sum(total.sum());
}

}  // namespace troupe::cuda
