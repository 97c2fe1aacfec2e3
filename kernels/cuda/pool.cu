#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

/// How a block's threads lie: neighbours take neighbouring packs, then come the slices of one
/// segment's rows, and then further segments. Long segments get more slices: the gradient of a bias
/// is one segment of all the rows.
struct Tile {
  Index segments = 0;
  Index cols = 0;
  Index across = 0;
  Index slices = 0;
  Index stretches = 0;  ///< Of `across` packs, in a row.
  Index parts = 0;
  bool is_wide = false;
};

Tile tile_for(ConstView pooled, Index rows, bool is_wide) {
  constexpr Index kRowsOfASlice = 8;
  // Neighbours still read a whole sector of 32 bytes.
  const Index most_slices = is_wide ? kBlock / 2 : kWarp;
  const Index packs = pooled.cols / (is_wide ? kWideLanes : 1);
  const Index slices =
      threads_for(rows / std::max<Index>(pooled.rows, 1) / kRowsOfASlice, most_slices);
  const Index across = threads_for(packs, std::min<Index>(kWarp, kBlock / slices));
  const Index stretches = ceil_div(packs, across);
  const Index parts = stretches * ceil_div(pooled.rows, kBlock / across / slices);
  return {pooled.rows, pooled.cols, across, slices, stretches, parts, is_wide};
}

/// A thread's place in one part.
struct TilePlace {
  Index segment = 0;
  Index slice = 0;
  Index col = 0;
  bool is_inside = false;
};

/// Calls body(P(), place) for this block's parts, equally often in all its threads.
template <class T, class Body>
TROUPE_MATH void for_tiles(const Turn& turn, const Tile& tile, const Body& body) {
  const auto across = static_cast<unsigned>(tile.across);
  const auto slices = static_cast<unsigned>(tile.slices);
  with_job_pack<T>(tile.is_wide, [&]<class P>(P pack) {
    for (Index part = turn.first; part < tile.parts; part += turn.step) {
      const Index segment =
          part / tile.stretches * (kBlock / across / slices) + threadIdx.x / across / slices;
      const Index col = (part % tile.stretches * across + threadIdx.x % across) * P::kLanes;
      body(pack, TilePlace{segment, threadIdx.x / across % slices, col,
                           segment < tile.segments && col < tile.cols});
    }
  });
}

template <class P>
TROUPE_MATH P combine(PoolKind kind, P a, P b) {
  return kind == PoolKind::kMax ? P::of([&](int at) { return larger(a[at], b[at]); }) : a + b;
}

/// Slice 0 gets the result.
template <class P>
TROUPE_MATH P combine_slices(PoolKind kind, const Tile& tile, Index slice, P value) {
  __shared__ P values[kBlock];  // NOLINT(modernize-avoid-c-arrays)
  for (Index half = tile.slices / 2; half > 0; half /= 2) {
    values[threadIdx.x] = value;
    __syncthreads();
    if (slice < half) value = combine(kind, value, values[threadIdx.x + half * tile.across]);
    __syncthreads();
  }
  return value;
}

/// The segments are of x's rows, or if `bags` has rows, of those.
struct PoolJob {
  ConstView x;
  kernels::Bags bags;
  View out;
  Tile tile;
};

template <class T>
__global__ void pool_kernel(const __grid_constant__ Jobs<PoolJob, 8> all) {
  const Turn turn(all.count);
  const PoolJob& job = all[turn.job];
  const kernels::Bags& bags = job.bags;
  const PoolKind kind = bags.kind;
  for_tiles<T>(turn, job.tile, [&]<class P>(P /*pack*/, const TilePlace& own) {
    Index first = own.is_inside ? bags.offsets[own.segment] : 0;
    Index end = own.is_inside ? bags.offsets[own.segment + 1] : 0;
    if (kind == PoolKind::kFirst) end = std::min(end, first + 1);
    if (kind == PoolKind::kLast) first = std::max(first, end - 1);
    P value(kind == PoolKind::kMax && first < end ? lowest<T>() : 0);
#pragma unroll 4
    for (Index at = first + own.slice; at < end; at += job.tile.slices) {
      const Index row = bags.rows == nullptr ? at : bags.rows[at];
      value = combine(kind, value, load<P>(job.x, row, own.col));
    }
    value = combine_slices(kind, job.tile, own.slice, value);
    if (kind == PoolKind::kMean && first < end) value = value * P(1 / static_cast<T>(end - first));
    if (own.is_inside && own.slice == 0) store(job.out, own.segment, own.col, value);
  });
}

void pool_bags(CudaStream& stream, ConstView x, const kernels::Bags& bags, View out) {
  const bool takes_one = bags.kind == PoolKind::kFirst || bags.kind == PoolKind::kLast;
  const Tile tile = tile_for(out, takes_one ? 0 : bags.size, are_wide({out, x}));
  with_real_type(out.dtype, [&]<class T>() {
    submit(stream, pool_kernel<T>, PoolJob{x, bags, out, tile}, tile.parts, {x}, {out});
  });
}

void pool(CudaStream& stream, const kernels::Pool& args) {
  pool_bags(stream, args.x, {args.kind, args.x.rows, nullptr, args.offsets}, args.out);
}

void pooled_lookup(CudaStream& stream, const kernels::PooledLookup& args) {
  pool_bags(stream, args.table, args.bags, args.out);
}

/// The first row that equals the maximum takes the gradient, so there is only one slice.
template <class P>
TROUPE_MATH void spread_max(const kernels::PoolGradient& args, Index first, Index end,
                            const TilePlace& own) {
  const P largest = load<P>(args.pooled, own.segment, own.col);
  P unclaimed = load<P>(args.d_pooled, own.segment, own.col);
  for (Index row = first; row < end; ++row) {
    const auto is_smaller = load<P>(args.x, row, own.col) < largest;
    store(args.d_x, row, own.col, select(is_smaller, P(0), unclaimed));
    unclaimed = select(is_smaller, unclaimed, P(0));
  }
}

struct SpreadJob {
  kernels::PoolGradient args;
  Tile tile;
};

template <class T>
__global__ void pool_gradient_kernel(const __grid_constant__ Jobs<SpreadJob, 8> all) {
  const Turn turn(all.count);
  const SpreadJob& job = all[turn.job];
  const kernels::PoolGradient& args = job.args;
  for_tiles<T>(turn, job.tile, [&]<class P>(P /*pack*/, const TilePlace& own) {
    if (!own.is_inside) return;
    const Index first = args.offsets[own.segment];
    const Index end = args.offsets[own.segment + 1];
    if (args.kind == PoolKind::kMax) return spread_max<P>(args, first, end, own);
    const P d_pooled = load<P>(args.d_pooled, own.segment, own.col);
    const T share = args.kind == PoolKind::kMean ? 1 / static_cast<T>(end - first) : 1;
    for (Index row = first + own.slice; row < end; row += job.tile.slices) {
      const bool is_passed_over = (args.kind == PoolKind::kFirst && row != first) ||
                                  (args.kind == PoolKind::kLast && row != end - 1);
      store(args.d_x, row, own.col, d_pooled * P(is_passed_over ? 0 : share));
    }
  });
}

void pool_gradient(CudaStream& stream, const kernels::PoolGradient& args) {
  const Tile tile = tile_for(args.d_pooled, args.kind == PoolKind::kMax ? 0 : args.d_x.rows,
                             are_wide({args.d_x, args.d_pooled, args.x, args.pooled}));
  with_real_type(args.d_x.dtype, [&]<class T>() {
    submit(stream, pool_gradient_kernel<T>, SpreadJob{args, tile}, tile.parts,
           {args.d_pooled, args.x, args.pooled}, {args.d_x});
  });
}

}  // namespace

void add_pool_kernels(KernelTable& table) {
  table.add(pool);
  table.add(pooled_lookup);
  table.add(pool_gradient);
}

}  // namespace troupe::cuda
