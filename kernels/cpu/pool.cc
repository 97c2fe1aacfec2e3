#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

ConstView segment_of(ConstView rows, const Index* offsets, Index segment) {
  return rows.slice_rows(offsets[segment], offsets[segment + 1] - offsets[segment]);
}

Index segment_cost(ConstView rows, Index segments) {
  return rows.rows * rows.cols / std::max<Index>(segments, 1);
}

template <class T>
void pool_segment(PoolKind kind, ConstView x, T* out) {
  if (x.rows == 0) {
    std::fill_n(out, x.cols, T{0});
    return;
  }
  std::copy_n(x.row<T>(kind == PoolKind::kLast ? x.rows - 1 : 0), x.cols, out);
  if (kind == PoolKind::kFirst || kind == PoolKind::kLast) return;

  for (Index row = 1; row < x.rows; ++row) {
    const T* in = x.row<T>(row);
    if (kind == PoolKind::kMax) {
      for_packs<T>(x.cols, [&](Index col, Index count) HWY_ATTR {
        max(Pack<T>::load(out + col, count), Pack<T>::load(in + col, count))
            .store(out + col, count);
      });
    } else {
      add_row(in, x.cols, out);
    }
  }
  if (kind == PoolKind::kMean) scale_row(out, x.cols, 1.0 / static_cast<double>(x.rows), out);
}

void pool(CpuStream& stream, const kernels::Pool& args) {
  const View& out = args.out;
  for_rows(stream, out.dtype, out.rows, segment_cost(args.x, out.rows),
           [&]<class T>(Index segment) HWY_ATTR {
             pool_segment(args.kind, segment_of(args.x, args.offsets, segment),
                          out.row<T>(segment));
           });
}

/// The first row that equals the maximum takes the gradient, and leaves none for the others.
template <class T>
void spread_max(const T* d_pooled, const T* pooled, ConstView x, View d_x) {
  for_packs<T>(x.cols, [&](Index col, Index count) HWY_ATTR {
    const auto largest = Pack<T>::load(pooled + col, count);
    auto unclaimed = Pack<T>::load(d_pooled + col, count);
    for (Index row = 0; row < x.rows; ++row) {
      const auto is_smaller = Pack<T>::load(x.row<T>(row) + col, count) < largest;
      select(is_smaller, Pack<T>(), unclaimed).store(d_x.row<T>(row) + col, count);
      unclaimed = select(is_smaller, unclaimed, Pack<T>());
    }
  });
}

/// The weight that row `row` of `rows` has in a pooling other than max.
double share_of_row(PoolKind kind, Index row, Index rows) {
  if (kind == PoolKind::kFirst) return row == 0 ? 1 : 0;
  if (kind == PoolKind::kLast) return row == rows - 1 ? 1 : 0;
  return kind == PoolKind::kMean ? 1.0 / static_cast<double>(rows) : 1;
}

void pool_gradient(CpuStream& stream, const kernels::PoolGradient& args) {
  const Index segments = args.d_pooled.rows;
  for_rows(stream, args.d_x.dtype, segments, segment_cost(args.d_x, segments),
           [&]<class T>(Index segment) HWY_ATTR {
             const Index first = args.offsets[segment];
             const View d_x = args.d_x.slice_rows(first, args.offsets[segment + 1] - first);
             const T* d_pooled = args.d_pooled.row<T>(segment);
             if (args.kind == PoolKind::kMax) {
               spread_max(d_pooled, args.pooled.row<T>(segment), args.x.slice_rows(first, d_x.rows),
                          d_x);
               return;
             }
             for (Index row = 0; row < d_x.rows; ++row) {
               scale_row(d_pooled, d_x.cols, share_of_row(args.kind, row, d_x.rows),
                         d_x.row<T>(row));
             }
           });
}

void add_kernels(KernelTable& table) {
  table.add(pool);
  table.add(pool_gradient);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_pool_kernels)
