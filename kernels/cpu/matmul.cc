// Matrix products in float32. The right operand is packed into panels, which for weights happens
// once for each update; libraries pack on every call, which a recurrent step cannot afford.

#include "kernels/cpu/matmul_float64.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

using Floats = Pack<float>;

// A tile of 6 rows by 2 vectors keeps 12 sums in registers, which hides the latency of two
// multiply-add units and leaves registers for the operands.
constexpr Index kTileRows = 6;
constexpr Index kPanelCols = 2 * Floats::kLanes;
// A panel of b this deep stays in the first-level cache, and a block of a in the second.
constexpr Index kBlockDepth = 256;
constexpr Index kBlockRows = 16 * kTileRows;

/// Rows of floats. Without data, they are zeros.
template <class Float>
struct Rows {
  Float* data = nullptr;
  Index stride = 0;

  [[nodiscard]] Rows from(Index row, Index col) const {
    return {data == nullptr ? nullptr : data + row * stride + col, stride};
  }
};

struct Tile {
  const float* a;  ///< Element (row, k) is a[row * a_row_step + k * a_depth_step].
  Index a_row_step;
  Index a_depth_step;
  const float* panel;  ///< [depth, kPanelCols]
  Index depth;
  Index cols;  ///< Up to kPanelCols.
  Rows<const float> addend;
  Rows<float> out;
};

/// The sums of a tile, as named members: g++ 12 keeps an array of vectors in memory.
template <int kRows>
struct Sums {
  Floats left;
  Floats right;
  Sums<kRows - 1> below;

  HWY_INLINE void multiply_add(const float* a, Index a_row_step, Floats b_left, Floats b_right) {
    const auto factor = hn::Set(Floats::Tag(), *a);
    left.raw = hn::MulAdd(factor, b_left.raw, left.raw);
    right.raw = hn::MulAdd(factor, b_right.raw, right.raw);
    if constexpr (kRows > 1) below.multiply_add(a + a_row_step, a_row_step, b_left, b_right);
  }

  HWY_INLINE void store(Rows<const float> addend, Rows<float> out) {
    if (addend.data != nullptr) {
      left = left + Floats::load(addend.data);
      right = right + Floats::load(addend.data + Floats::kLanes);
    }
    left.store(out.data);
    right.store(out.data + Floats::kLanes);
    if constexpr (kRows > 1) below.store(addend.from(1, 0), {out.data + out.stride, out.stride});
  }

  HWY_INLINE Sums() {}  // NOLINT(modernize-use-equals-default): needs the target's attributes.
};

template <>
struct Sums<0> {};

template <int kRows>
HWY_NOINLINE void multiply_full_tile(const Tile& tile) {
  for (Index row = 0; row < kRows; ++row) {
    __builtin_prefetch(tile.addend.from(row, 0).data);
    __builtin_prefetch(tile.out.from(row, 0).data, 1);
  }
  Sums<kRows> sums;
  const float* a = tile.a;
  const float* end = tile.panel + tile.depth * kPanelCols;
  HWY_UNROLL(4)
  for (const float* b = tile.panel; b != end; b += kPanelCols, a += tile.a_depth_step) {
    sums.multiply_add(a, tile.a_row_step, Floats::load(b), Floats::load(b + Floats::kLanes));
  }
  sums.store(tile.addend, tile.out);
}

void multiply_tile(Index rows, const Tile& tile) {
  static constexpr std::array kByRows{multiply_full_tile<1>, multiply_full_tile<2>,
                                      multiply_full_tile<3>, multiply_full_tile<4>,
                                      multiply_full_tile<5>, multiply_full_tile<6>};
  if (tile.cols == kPanelCols) return kByRows[rows - 1](tile);

  std::array<float, kTileRows * kPanelCols> whole{};
  Tile widened = tile;
  widened.addend = {whole.data(), kPanelCols};
  widened.out = {whole.data(), kPanelCols};
  for (Index row = 0; row < rows && tile.addend.data != nullptr; ++row) {
    std::copy_n(tile.addend.from(row, 0).data, tile.cols, &whole[row * kPanelCols]);
  }
  kByRows[rows - 1](widened);
  for (Index row = 0; row < rows; ++row) {
    std::copy_n(&whole[row * kPanelCols], tile.cols, tile.out.from(row, 0).data);
  }
}

/// Lays out columns `first` .. `first + kPanelCols` of the right operand as [depth, kPanelCols].
void pack_panel(const kernels::MatMul& args, Index depth, Index first, float* panel) {
  const ConstView b = args.b;
  const Index cols = std::min(kPanelCols, args.out.cols - first);
  if (cols < kPanelCols) std::fill_n(panel, depth * kPanelCols, 0.0F);
  if (args.transpose_b) {
    for (Index col = 0; col < cols; ++col) {
      const float* source = b.row<float>(first + col);
      for (Index k = 0; k < depth; ++k) panel[k * kPanelCols + col] = source[k];
    }
    return;
  }
  for (Index k = 0; k < depth; ++k) {
    for_packs_quickly<float>(cols, [&](Index col, Index count) HWY_ATTR {
      Floats::load(b.row<float>(k) + first + col, count).store(panel + k * kPanelCols + col);
    });
  }
}

const float* packed_panels(CpuStream& stream, const kernels::MatMul& args, Index depth) {
  const Index panels = ceil_div(args.out.cols, kPanelCols);
  const Index panel_size = depth * kPanelCols;
  PackedOperand& operand = stream.packed_operand(args, panels * panel_size * Index{sizeof(float)});
  auto* packed = reinterpret_cast<float*>(operand.memory.get());
  if (args.b_version != 0 && operand.version == args.b_version) return packed;

  stream.pool().for_ranges(panels, panel_size, [&](Index begin, Index end) HWY_ATTR {
    for (Index panel = begin; panel < end; ++panel) {
      pack_panel(args, depth, panel * kPanelCols, packed + panel * panel_size);
    }
  });
  operand.version = args.b_version;
  return packed;
}

struct Range {
  Index begin;
  Index end;
};

/// Computes at most kBlockRows rows of the result, in the columns of some panels.
void multiply_block(const kernels::MatMul& args, const float* packed, Index depth, Range rows,
                    Range panels) {
  // Rows of a transposed operand lie a power of two apart more often than not, and would fight
  // over a few cache sets. The copy's odd number of cache lines a row spreads them over all.
  constexpr Index kCopyStride = kBlockRows + 16;
  HWY_ALIGN std::array<float, kBlockDepth * kCopyStride> copy;

  const Index count = rows.end - rows.begin;
  const Index tiles = ceil_div(count, kTileRows);
  const Index depth_step = ceil_div(depth, ceil_div(depth, kBlockDepth));
  const Rows<float> out{args.out.row<float>(0), args.out.stride};
  Rows<const float> addend{args.addend.row<float>(0), args.addend.stride};

  for (Index k = 0; k < depth; k += depth_step, addend = {out.data, out.stride}) {
    Tile tile{
        .a_row_step = args.a.stride, .a_depth_step = 1, .depth = std::min(depth_step, depth - k)};
    const float* a = copy.data();
    if (args.transpose_a) {
      for (Index at = 0; at < tile.depth; ++at) {
        scale_row(args.a.row<float>(k + at) + rows.begin, count, 1, &copy[at * kCopyStride]);
      }
      tile.a_row_step = 1;
      tile.a_depth_step = kCopyStride;
    } else {
      a = args.a.row<float>(rows.begin) + k;
    }
    for (Index panel = panels.begin; panel < panels.end; ++panel) {
      const Index col = panel * kPanelCols;
      tile.panel = packed + (panel * depth + k) * kPanelCols;
      tile.cols = std::min(kPanelCols, args.out.cols - col);
      // Tiles of nearly equal height: 7 rows run faster as 4 and 3 than as 6 and 1.
      for (Index index = 0, row = 0; index < tiles; ++index) {
        const Index height = count / tiles + (index < count % tiles ? 1 : 0);
        tile.a = a + row * tile.a_row_step;
        tile.addend = addend.from(rows.begin + row, col);
        tile.out = out.from(rows.begin + row, col);
        multiply_tile(height, tile);
        row += height;
      }
    }
  }
}

void matmul(CpuStream& stream, const kernels::MatMul& args) {
  const Index rows = args.out.rows;
  const Index depth = args.transpose_a ? args.a.rows : args.a.cols;
  if (rows == 0 || args.out.cols == 0) return;
  if (depth == 0 || args.out.dtype == DType::kFloat64) {
    stream.launch(args.addend.data == nullptr ? kernels::fill(args.out, 0)
                                              : kernels::copy(args.addend, args.out));
    if (depth > 0) add_product_float64(stream, args);
    return;
  }

  const float* packed = packed_panels(stream, args, depth);
  const Index panels = ceil_div(args.out.cols, kPanelCols);
  const auto multiply = [&](Range row_range, Range panel_range) HWY_ATTR {
    for (Index row = row_range.begin; row < row_range.end; row += kBlockRows) {
      multiply_block(args, packed, depth, {row, std::min(row + kBlockRows, row_range.end)},
                     panel_range);
    }
  };
  // Threads share out rows or columns, never a sum. With few rows, as in a time step, each keeps
  // its own columns of the weights in its cache.
  if (rows > kBlockRows || panels < stream.pool().threads()) {
    stream.pool().for_ranges(rows, depth * panels, [&](Index begin, Index end) HWY_ATTR {
      multiply({begin, end}, {0, panels});
    });
  } else {
    stream.pool().for_ranges(panels, depth * rows, [&](Index begin, Index end) HWY_ATTR {
      multiply({0, rows}, {begin, end});
    });
  }
}

void add_kernels(KernelTable& table) { table.add(matmul); }

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_matmul_kernels)
