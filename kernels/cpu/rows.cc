#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"
#include "kernels/packed_rows.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Bit for bit, where a product with 1 would flush a denormal.
template <class T>
HWY_INLINE void copy_row(const T* from, Index cols, T* to) {
  Index col = 0;
  for (; col + Pack<T>::kLanes <= cols; col += Pack<T>::kLanes) {
    Pack<T>::load(from + col).store(to + col);
  }
  for (; col < cols; ++col) to[col] = from[col];
}

void gather_rows(CpuStream& stream, const kernels::GatherRows& args) {
  if (args.only_if_skipped != nullptr && *args.only_if_skipped != 0) return;
  const View& out = args.out;
  for_rows(stream, out.dtype, out.rows, out.cols, [&]<class T>(Index row) HWY_ATTR {
    if (row + kRowsAhead < out.rows && args.rows[row + kRowsAhead] >= 0) {
      prefetch_row<T>(args.source, args.rows[row + kRowsAhead]);
    }
    if (args.rows[row] < 0) {
      std::fill_n(out.row<T>(row), out.cols, T{0});
    } else if (args.scale == 1) {
      copy_row(args.source.row<T>(args.rows[row]), out.cols, out.row<T>(row));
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

void unpack_rows(CpuStream& stream, const kernels::UnpackRows& args) {
  if (args.only_if_skipped != nullptr && *args.only_if_skipped != 0) return;
  const View& out = args.out;
  stream.pool().for_ranges(out.rows, out.cols, [&](Index begin, Index end) HWY_ATTR {
    const auto scale = static_cast<float>(args.scale);
    const Index cols = out.cols;
    for (Index row = begin; row < end; ++row) {
      if (row + kRowsAhead < end && args.rows[row + kRowsAhead] >= 0) {
        prefetch_row<float>(args.source, args.rows[row + kRowsAhead]);
      }
      float* HWY_RESTRICT values = out.row<float>(row);
      if (args.rows[row] < 0) {
        std::fill_n(values, cols, 0.0F);
        continue;
      }
      const float* HWY_RESTRICT words = args.source.row<float>(args.rows[row]);
      for (Index pair = 0; pair < cols / 2; ++pair) {
        const auto word = std::bit_cast<std::uint32_t>(words[pair]);
        values[2 * pair] = scale * kernels::unpack(word, 0);
        values[2 * pair + 1] = scale * kernels::unpack(word, 1);
      }
      if (cols % 2 == 0) continue;
      values[cols - 1] = scale * kernels::unpack(std::bit_cast<std::uint32_t>(words[cols / 2]), 0);
    }
  });
}

void pack_rows(CpuStream& stream, const kernels::PackRows& args) {
  const ConstView& source = args.source;
  stream.pool().for_ranges(source.rows, 2 * source.cols, [&](Index begin, Index end) HWY_ATTR {
    const auto pairs = static_cast<std::uint32_t>(source.cols / 2);
    for (Index row = begin; row < end; ++row) {
      const float* HWY_RESTRICT values = source.row<float>(row);
      float* HWY_RESTRICT words = args.out.row<float>(args.rows[row]);
      const RandomKey key = args.row_keys[row];
      for (std::uint32_t pair = 0; pair < pairs; ++pair) {
        const Index col = 2 * Index{pair};
        words[pair] = std::bit_cast<float>(
            kernels::pack(values[col], values[col + 1], key.column_bits(pair)));
      }
      if (source.cols % 2 == 0) continue;
      words[pairs] =
          std::bit_cast<float>(kernels::pack(values[source.cols - 1], 0, key.column_bits(pairs)));
    }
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
  table.add(unpack_rows);
  table.add(pack_rows);
  table.add(scatter_add_rows);
  table.add(merge_rows);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_row_kernels)
