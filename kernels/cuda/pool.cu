#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

/// In a block, x runs over packs, y over slices of one segment's rows, and z over segments. Long
/// segments get more slices: the gradient of a bias is one segment of all the rows.
template <class P>
Grid segment_grid(Index segments, Index rows, Index cols) {
  constexpr Index kRowsOfASlice = 8;
  constexpr Index kMostThreadsInZ = 64;
  const Index packs = cols / P::kLanes;
  const Index slices = threads_for(rows / std::max<Index>(segments, 1) / kRowsOfASlice, kWarp);
  const Index across = threads_for(packs, std::min<Index>(kWarp, kBlock / slices));
  const Index deep = threads_for(segments, std::min(kBlock / across / slices, kMostThreadsInZ));
  return {dim3(ceil_div(segments, deep), std::min(ceil_div(packs, across), kMostBlocksInY)),
          dim3(across, slices, deep)};
}

TROUPE_MATH Index own_segment() { return Index{blockIdx.x} * blockDim.z + threadIdx.z; }

/// Calls body(col, is_inside) for this thread's packs, equally often in all threads of the block.
template <class P, class Body>
TROUPE_MATH void for_segment_packs(Index segments, Index cols, const Body& body) {
  const Index width = Index{blockDim.x} * P::kLanes;
  for (Index first = blockIdx.y * width; first < cols; first += gridDim.y * width) {
    const Index col = first + Index{threadIdx.x} * P::kLanes;
    body(col, own_segment() < segments && col < cols);
  }
}

template <class P>
TROUPE_MATH P combine(PoolKind kind, P a, P b) {
  return kind == PoolKind::kMax ? P::of([&](int at) { return larger(a[at], b[at]); }) : a + b;
}

/// Slice 0 gets the result.
template <class P>
TROUPE_MATH P combine_slices(PoolKind kind, P value) {
  __shared__ P values[kBlock];  // NOLINT(modernize-avoid-c-arrays)
  const unsigned own = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    values[own] = value;
    __syncthreads();
    if (threadIdx.y < half) value = combine(kind, value, values[own + half * blockDim.x]);
    __syncthreads();
  }
  return value;
}

/// The segments are of x's rows, or if `bags` has rows, of those.
template <class P>
__global__ void pool_kernel(ConstView x, kernels::Bags bags, View out) {
  using T = P::Element;
  const PoolKind kind = bags.kind;
  for_segment_packs<P>(out.rows, out.cols, [&](Index col, bool is_inside) {
    Index first = is_inside ? bags.offsets[own_segment()] : 0;
    Index end = is_inside ? bags.offsets[own_segment() + 1] : 0;
    if (kind == PoolKind::kFirst) end = std::min(end, first + 1);
    if (kind == PoolKind::kLast) first = std::max(first, end - 1);
    P value(kind == PoolKind::kMax && first < end ? lowest<T>() : 0);
#pragma unroll 4
    for (Index at = first + threadIdx.y; at < end; at += blockDim.y) {
      value = combine(kind, value, load<P>(x, bags.rows == nullptr ? at : bags.rows[at], col));
    }
    value = combine_slices(kind, value);
    if (kind == PoolKind::kMean && first < end) value = value * P(1 / static_cast<T>(end - first));
    if (is_inside && threadIdx.y == 0) store(out, own_segment(), col, value);
  });
}

void pool_bags(CudaStream& stream, ConstView x, const kernels::Bags& bags, View out) {
  const bool takes_one = bags.kind == PoolKind::kFirst || bags.kind == PoolKind::kLast;
  with_pack({out, x}, [&]<class P>(P /*pack*/) {
    launch(stream, pool_kernel<P>, segment_grid<P>(out.rows, takes_one ? 0 : bags.size, out.cols),
           x, bags, out);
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
TROUPE_MATH void spread_max(const kernels::PoolGradient& args, Index first, Index end, Index col) {
  const P largest = load<P>(args.pooled, own_segment(), col);
  P unclaimed = load<P>(args.d_pooled, own_segment(), col);
  for (Index row = first; row < end; ++row) {
    const auto is_smaller = load<P>(args.x, row, col) < largest;
    store(args.d_x, row, col, select(is_smaller, P(0), unclaimed));
    unclaimed = select(is_smaller, unclaimed, P(0));
  }
}

template <class P>
__global__ void pool_gradient_kernel(kernels::PoolGradient args) {
  using T = P::Element;
  for_segment_packs<P>(args.d_pooled.rows, args.d_x.cols, [&](Index col, bool is_inside) {
    if (!is_inside) return;
    const Index first = args.offsets[own_segment()];
    const Index end = args.offsets[own_segment() + 1];
    if (args.kind == PoolKind::kMax) return spread_max<P>(args, first, end, col);
    const P d_pooled = load<P>(args.d_pooled, own_segment(), col);
    const T share = args.kind == PoolKind::kMean ? 1 / static_cast<T>(end - first) : 1;
    for (Index row = first + threadIdx.y; row < end; row += blockDim.y) {
      const bool is_passed_over = (args.kind == PoolKind::kFirst && row != first) ||
                                  (args.kind == PoolKind::kLast && row != end - 1);
      store(args.d_x, row, col, d_pooled * P(is_passed_over ? 0 : share));
    }
  });
}

void pool_gradient(CudaStream& stream, const kernels::PoolGradient& args) {
  const Index sliced_rows = args.kind == PoolKind::kMax ? 0 : args.d_x.rows;
  with_pack({args.d_x, args.d_pooled, args.x, args.pooled}, [&]<class P>(P /*pack*/) {
    launch(stream, pool_gradient_kernel<P>,
           segment_grid<P>(args.d_pooled.rows, sliced_rows, args.d_x.cols), args);
  });
}

}  // namespace

void add_pool_kernels(KernelTable& table) {
  table.add(pool);
  table.add(pooled_lookup);
  table.add(pool_gradient);
}

}  // namespace troupe::cuda
