#include <vector>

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
      for_packs_quickly<T>(x.cols, [&](Index col, Index count) HWY_ATTR {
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
  if (out.rows == 1) {  // As for a bias's gradient. The threads share out its columns.
    constexpr Index kStretch = 64;
    const ConstView x = segment_of(args.x, args.offsets, 0);
    return with_real_type(out.dtype, [&]<class T>() HWY_ATTR {
      stream.pool().for_ranges(
          ceil_div(x.cols, kStretch), x.rows * kStretch, [&](Index begin, Index end) HWY_ATTR {
            const Index first = begin * kStretch;
            pool_segment(args.kind, x.slice_cols(first, std::min(end * kStretch, x.cols) - first),
                         out.row<T>(0) + first);
          });
    });
  }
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

void pooled_lookup(CpuStream& stream, const kernels::PooledLookup& args) {
  const kernels::Bags& bags = args.bags;
  const View& out = args.out;
  const Index cost = bags.size * out.cols / std::max<Index>(out.rows, 1);
  for_rows(stream, out.dtype, out.rows, cost, [&]<class T>(Index bag) HWY_ATTR {
    T* sum = out.row<T>(bag);
    std::fill_n(sum, out.cols, T{0});
    const Index size = bags.offsets[bag + 1] - bags.offsets[bag];
    for (Index at = bags.offsets[bag]; at < bags.offsets[bag + 1]; ++at) {
      prefetch_row<T>(args.table, bags.rows[std::min(at + kRowsAhead, bags.size - 1)]);
      add_row(args.table.row<T>(bags.rows[at]), out.cols, sum);
    }
    if (size > 1) scale_row(sum, out.cols, share_of_row(bags.kind, 0, size), sum);
  });
}

// Each thread owns a range of the table, so every row's sum is taken in order.
void pooled_lookup_gradient(CpuStream& stream, const kernels::PooledLookupGradient& args) {
  const kernels::Bags bags{args.kind, std::ssize(args.rows), args.rows.data(), args.offsets.data()};
  const View& d_table = args.d_table;
  stream.launch(kernels::fill(d_table, 0));
  const Index cost = bags.size * d_table.cols / std::max<Index>(d_table.rows, 1);
  with_real_type(d_table.dtype, [&]<class T>() HWY_ATTR {
    stream.pool().for_ranges(d_table.rows, cost, [&](Index begin, Index end) HWY_ATTR {
      std::vector<T> term(d_table.cols);
      for (Index bag = 0; bag < args.d_pooled.rows; ++bag) {
        const Index size = bags.offsets[bag + 1] - bags.offsets[bag];
        if (size == 0) continue;
        scale_row(args.d_pooled.row<T>(bag), d_table.cols, share_of_row(bags.kind, 0, size),
                  term.data());
        for (const Index row : std::span(bags.rows + bags.offsets[bag], size)) {
          if (begin <= row && row < end) add_row(term.data(), d_table.cols, d_table.row<T>(row));
        }
      }
    });
  });
}

void add_kernels(KernelTable& table) {
  table.add(pool);
  table.add(pool_gradient);
  table.add(pooled_lookup);
  table.add(pooled_lookup_gradient);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_pool_kernels)
