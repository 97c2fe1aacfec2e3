// Adding to rows by id. Each sum has one owner, since atomics would add in an order that changes
// from run to run: a thread for each pack of a light group, and a block for a heavy one.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/cuda/term_groups.h"

namespace troupe::cuda {
namespace {

/// A heavy group's block has so many running sums for each pack of a stretch of the row.
constexpr int kSlices = 16;
constexpr int kPacksInStretch = kBlock / kSlices;

/// See TermGroups.
struct Groups {
  const std::uint32_t* starts = nullptr;
  const std::uint32_t* sources = nullptr;
  const std::uint32_t* heavy = nullptr;
  const Index* targets = nullptr;
  Index count = 0;
  Index heavy_count = 0;
};

struct Scatter {
  ConstView source;
  const Index* mean_offsets = nullptr;  ///< If set, a term is its row over the size of that bag.
  Groups groups;
  View out;
  bool overwrites = false;
  bool is_wide = false;

  /// Adds every `step`-th term. With the end known, several loads are in flight.
  template <class P>
  [[nodiscard]] TROUPE_MATH P add_terms(P sum, unsigned first, unsigned end, unsigned step,
                                        Index col) const {
    using T = P::Element;
#pragma unroll 4
    for (unsigned at = first; at < end; at += step) {
      const Index row = groups.sources[at];
      P term = load<P>(source, row, col);
      if (mean_offsets != nullptr) {
        term = term * P(1 / static_cast<T>(mean_offsets[row + 1] - mean_offsets[row]));
      }
      sum = sum + term;
    }
    return sum;
  }

  template <class P>
  [[nodiscard]] TROUPE_MATH P& result(Index group, Index col) const {
    return element<P, typename P::Element>(
        out, groups.targets == nullptr ? group : groups.targets[group], col);
  }
};

template <class P>
TROUPE_MATH void add_heavy_groups(const Scatter& job, const Turn& turn) {
  __shared__ P sums[kBlock];  // NOLINT(modernize-avoid-c-arrays)
  const unsigned slice = threadIdx.x / kPacksInStretch;
  const Index stretches = ceil_div(job.out.cols, kPacksInStretch * P::kLanes);
  for (Index part = turn.first; part < job.groups.heavy_count * stretches; part += turn.step) {
    const Index group = job.groups.heavy[part / stretches];
    const Index col =
        (part % stretches * kPacksInStretch + threadIdx.x % kPacksInStretch) * P::kLanes;
    if (col < job.out.cols) {
      sums[threadIdx.x] = job.add_terms(P(0), job.groups.starts[group] + slice,
                                        job.groups.starts[group + 1], kSlices, col);
    }
    __syncthreads();
    if (slice == 0 && col < job.out.cols) {
      P sum = job.overwrites ? P(0) : job.result<P>(group, col);
      for (unsigned at = threadIdx.x; at < kBlock; at += kPacksInStretch) sum = sum + sums[at];
      job.result<P>(group, col) = sum;
    }
    __syncthreads();
  }
}

template <class T>
__global__ void scatter_add_kernel(const __grid_constant__ Jobs<Scatter, 8> all) {
  Turn turn(all.count);
  const Scatter& job = all[turn.job];
  with_job_pack<T>(job.is_wide, [&]<class P>(P /*pack*/) { add_heavy_groups<P>(job, turn); });
  turn.first = turn.step - 1 - turn.first;  // The first blocks have had the heavy groups.
  for_job_packs<T>(turn, job.is_wide, job.groups.count, job.out.cols,
                   [&]<class P>(P /*pack*/, Index group, Index col) {
                     const unsigned first = job.groups.starts[group];
                     const unsigned end = job.groups.starts[group + 1];
                     if (end - first > TermGroups::kMostLightTerms) return;
                     if (first == end && !job.overwrites) return;
                     P& sum = job.result<P>(group, col);
                     sum = job.add_terms(job.overwrites ? P(0) : sum, first, end, 1, col);
                   });
}

/// `bags` is empty if each term is a row of the source.
void scatter_add(CudaStream& stream, const kernels::ScatterAddRows& args,
                 std::span<const Index> bags, bool is_mean) {
  if (args.out.bytes() == 0 || (args.rows.empty() && !args.overwrites)) return;
  thread_local TermGroups groups;
  groups.fill(args.rows, bags, args.out.rows, args.overwrites);
  const Scatter job{
      .source = args.source,
      .mean_offsets = is_mean ? stream.stage(bags) : nullptr,
      .groups = {stream.stage_own<std::uint32_t>(groups.starts),
                 stream.stage_own<std::uint32_t>(groups.sources),
                 stream.stage_own<std::uint32_t>(groups.heavy),
                 groups.targets.empty() ? nullptr : stream.stage_own<Index>(groups.targets),
                 std::ssize(groups.starts) - 1, std::ssize(groups.heavy)},
      .out = args.out,
      .overwrites = args.overwrites,
      .is_wide = are_wide({args.out, args.source})};
  const Index packs = args.out.cols / (job.is_wide ? kWideLanes : 1);
  const Index blocks = job.groups.heavy_count * ceil_div(packs, kPacksInStretch) +
                       ceil_div(job.groups.count * packs, kBlock);
  with_real_type(args.out.dtype, [&]<class T>() {
    submit(stream, scatter_add_kernel<T>, job, blocks, {args.source}, {args.out});
  });
}

void scatter_add_rows(CudaStream& stream, const kernels::ScatterAddRows& args) {
  scatter_add(stream, args, {}, /*is_mean=*/false);
}

void pooled_lookup_gradient(CudaStream& stream, const kernels::PooledLookupGradient& args) {
  scatter_add(stream, {args.d_pooled, args.rows, args.d_table, /*overwrites=*/true}, args.offsets,
              args.kind == PoolKind::kMean);
}

}  // namespace

void add_scatter_kernels(KernelTable& table) {
  table.add(scatter_add_rows);
  table.add(pooled_lookup_gradient);
}

}  // namespace troupe::cuda
