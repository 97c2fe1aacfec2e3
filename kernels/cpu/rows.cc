#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

void gather_rows(CpuStream& stream, const kernels::GatherRows& args) {
  if (args.only_if_skipped != nullptr && *args.only_if_skipped != 0) return;
  const View& out = args.out;
  for_rows(stream, out.dtype, out.rows, out.cols, [&]<class T>(Index row) HWY_ATTR {
    if (row + kRowsAhead < out.rows && args.rows[row + kRowsAhead] >= 0) {
      prefetch_row<T>(args.source, args.rows[row + kRowsAhead]);
    }
    if (args.rows[row] < 0) {
      std::fill_n(out.row<T>(row), out.cols, T{0});
    } else {
      scale_row(args.source.row<T>(args.rows[row]), out.cols, args.scale, out.row<T>(row));
    }
  });
}

void scatter_rows(CpuStream& stream, const kernels::ScatterRows& args) {
  const ConstView& source = args.source;
  for_rows(stream, source.dtype, source.rows, source.cols, [&]<class T>(Index row) HWY_ATTR {
    if (row + kRowsAhead < source.rows) prefetch_row<T>(args.out, args.rows[row + kRowsAhead]);
    std::copy_n(source.row<T>(row), source.cols, args.out.row<T>(args.rows[row]));
  });
}

// Each thread owns a range of the destination, so every row's sum is taken in order.
void scatter_add_rows(CpuStream& stream, const kernels::ScatterAddRows& args) {
  if (args.overwrites) stream.launch(kernels::fill(args.out, 0));
  const ConstView& source = args.source;
  const Index row_cost = source.rows * source.cols / std::max<Index>(args.out.rows, 1);
  with_real_type(source.dtype, [&]<class T>() HWY_ATTR {
    stream.pool().for_ranges(args.out.rows, row_cost, [&](Index begin, Index end) HWY_ATTR {
      for (Index row = 0; row < source.rows; ++row) {
        if (row + kRowsAhead < source.rows && end - begin == args.out.rows) {
          prefetch_row<T>(args.out, args.rows[row + kRowsAhead]);
        }
        const Index to = args.rows[row];
        if (begin <= to && to < end) add_row(source.row<T>(row), source.cols, args.out.row<T>(to));
      }
    });
  });
}

void merge_rows(CpuStream& stream, const kernels::MergeRows& args) {
  const View& out = args.out;
  const Index terms = args.offsets[out.rows];
  for_rows(stream, out.dtype, out.rows, out.cols, [&]<class T>(Index row) HWY_ATTR {
    const auto term = [&](Index at) { return reinterpret_cast<const T*>(args.addresses[at]); };
    const Index first = args.offsets[row];
    const Index end = args.offsets[row + 1];
    for (Index at = first + kRowsAhead; at < std::min(end + kRowsAhead, terms); ++at) {
      prefetch_row<T>(ConstView{args.addresses[at], out.dtype, 1, out.cols}, 0);
    }
    if (first == end) {
      std::fill_n(out.row<T>(row), out.cols, T{0});
    } else {
      scale_row(term(first), out.cols, 1, out.row<T>(row));
    }
    for (Index at = first + 1; at < end; ++at) add_row(term(at), out.cols, out.row<T>(row));
  });
}

void add_kernels(KernelTable& table) {
  table.add(gather_rows);
  table.add(scatter_rows);
  table.add(scatter_add_rows);
  table.add(merge_rows);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_row_kernels)
