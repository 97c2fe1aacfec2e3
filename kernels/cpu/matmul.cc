// Matrix products in float32. The right operand is packed into panels, which for weights happens
// once for each update; libraries pack on every call, which a recurrent step cannot afford.

#include <cstring>

#include "core/base/activity.h"
#include "core/base/profile.h"
#include "kernels/cpu/matmul_float64.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/cpu/tile.inl.h"

// A block of b stays in the second-level cache while the rows of a go by.
constexpr Index kBlockDepth = 256;
constexpr Index kBlockCols = 256;
constexpr Index kBlockRows = 8 * kTileRows;
constexpr Index kManyRows = 128;

struct Range {
  [[nodiscard]] Index size() const { return end - begin; }

  Index begin;
  Index end;
};

/// A range in the fewest parts of at most `longest`, which are nearly equal multiples of `unit`.
class Cut {
 public:
  Cut(Range whole, Index longest, Index unit)
      : whole_(whole),
        step_(round_up(ceil_div(whole.size(), ceil_div(whole.size(), longest)), unit)) {}

  [[nodiscard]] Index size() const { return ceil_div(whole_.size(), step_); }
  /// Past the last, it is empty.
  [[nodiscard]] Range operator[](Index part) const {
    const auto start = [&](Index at) { return std::min(whole_.begin + at * step_, whole_.end); };
    return {start(part), start(part + 1)};
  }

 private:
  Range whole_;
  Index step_;
};

ConstView block_of(ConstView matrix, bool transposed, Range rows, Range cols) {
  if (transposed) std::swap(rows, cols);
  return matrix.slice_rows(rows.begin, rows.size()).slice_cols(cols.begin, cols.size());
}

/// Brings a block into the second-level cache a few lines at a time, while tiles keep the core
/// busy.
class Lookahead {
 public:
  Lookahead(ConstView block, Index tiles)
      : block_(block),
        span_(block.cols + kLineFloats - 1),  // A row need not start where a line does.
        lines_each_(block.cols == 0 ? 0
                                    : ceil_div(block.rows * ceil_div(span_, kLineFloats), tiles)) {}

  HWY_INLINE void before_tile() {
    for (Index line = 0; line < lines_each_ && row_ < block_.rows; ++line) {
      __builtin_prefetch(block_.row<float>(row_) + col_, 0, 2);
      col_ += kLineFloats;
      if (col_ < span_) continue;
      col_ = 0;
      ++row_;
    }
  }

 private:
  ConstView block_;
  Index span_;
  Index lines_each_;
  Index row_ = 0;
  Index col_ = 0;
};

struct Product {
  /// Without rows, it only packs.
  void multiply(Range rows, Range cols) const {
    HWY_ALIGN std::array<float, kBlockDepth * kBlockCols> passing;
    const Cut widths(cols, kBlockCols, kPanelCols);
    const Cut depths({0, depth}, kBlockDepth, 1);  // This alone decides the order of a sum.
    for (Index across = 0; across < widths.size(); ++across) {
      for (Index down = 0; down < depths.size(); ++down) {
        const Range ks = depths[down];
        const Range js = widths[across];
        float* panels = kept == nullptr ? passing.data() : kept_block(ks, js);
        ConstView next;
        if (!is_packed) {
          const ConstView b = block_of_b(ks, js);
          pack_panels({b.row<float>(0), b.stride}, args.transpose_b, ks.size(), js.size(), panels);
          next = down + 1 < depths.size() ? block_of_b(depths[down + 1], js)
                                          : block_of_b(depths[0], widths[across + 1]);
        }
        if (rows.size() > 0) multiply_panels(rows, ks, js, panels, next);
      }
    }
  }

  /// A weight is kept if the rows are too few to pay for packing it, or if it comes a second time.
  void find_kept(CpuStream& stream) {
    PackedWeights& weights = stream.packed_weights(args);
    const bool has_come_before =
        std::exchange(weights.last_asked, args.b_version) == args.b_version;
    if (args.out.rows >= kManyRows && !has_come_before) return;
    const Index floats = depth * round_up(args.out.cols, kPanelCols);
    if (!weights.memory) weights.memory = stream.device().allocate(floats * Index{sizeof(float)});
    kept = reinterpret_cast<float*>(weights.memory.get());
    is_packed = std::exchange(weights.version, args.b_version) == args.b_version;
  }

  [[nodiscard]] ConstView block_of_b(Range ks, Range cols) const {
    return block_of(args.b, args.transpose_b, ks, cols);
  }

  [[nodiscard]] float* kept_block(Range ks, Range cols) const {
    return kept + ks.begin * round_up(args.out.cols, kPanelCols) + cols.begin * ks.size();
  }

  void multiply_panels(Range all_rows, Range ks, Range cols, const float* panels,
                       ConstView next_b) const {
    HWY_ALIGN std::array<float, kBlockDepth * kBlockRows> copy;

    const Rows<float> out{args.out.row<float>(0), args.out.stride};
    const Rows<const float> addend =
        ks.begin == 0 ? Rows<const float>{args.addend.row<float>(0), args.addend.stride}
                      : Rows<const float>{out.data, out.stride};
    const Index across = ceil_div(cols.size(), kPanelCols);
    Lookahead b_ahead(next_b, ceil_div(all_rows.size(), kTileRows) * across);
    const bool packs_a = args.transpose_a && across > 1;  // It pays if a tile is read again.
    const Cut strips(all_rows, kBlockRows, kTileRows);
    for (Index strip = 0; strip < strips.size(); ++strip) {
      note_progress();
      const Range rows = strips[strip];
      const ConstView a = block_of(args.a, args.transpose_a, rows, ks);
      Tile tile{a.row<float>(0), a.stride, 1, panels, ks.size()};
      if (args.transpose_a) std::swap(tile.a_row_step, tile.a_depth_step);
      if (packs_a) {
        pack_tiles({a.row<float>(0), a.stride}, ks.size(), rows.size(), copy.data());
        tile = {copy.data(), 1, kTileRows, panels, ks.size()};
      }
      const Index down = ceil_div(rows.size(), kTileRows);
      Lookahead a_ahead(block_of(args.a, args.transpose_a, strips[strip + 1], ks), down * across);
      for (Index left = down, row = rows.begin; left > 0; --left) {
        // Where they can, tiles are of nearly equal height: 7 rows run faster as 4 and 3.
        const Index height =
            packs_a ? std::min(kTileRows, rows.end - row) : ceil_div(rows.end - row, left);
        for (Index col = cols.begin; col < cols.end; col += kPanelCols) {
          a_ahead.before_tile();
          b_ahead.before_tile();
          tile.panel = panels + (col - cols.begin) * tile.depth;
          tile.addend = addend.from(row, col);
          tile.out = out.from(row, col);
          tile.cols = std::min(kPanelCols, cols.end - col);
          multiply_tile(height, tile);
        }
        tile.a += height * (packs_a ? tile.depth : tile.a_row_step);
        row += height;
      }
    }
  }

  const kernels::MatMul& args;
  Index depth;
  float* kept = nullptr;   ///< Room for all of b, where it outlasts this product.
  bool is_packed = false;  ///< An earlier product left it there.
};

void matmul(CpuStream& stream, const kernels::MatMul& args) {
  const Index rows = args.out.rows;
  const Index cols = args.out.cols;
  const Index depth = args.transpose_a ? args.a.rows : args.a.cols;
  if (rows == 0 || cols == 0) return;
  profile::count_operations(2 * rows * cols * depth);
  if (depth == 0 || args.out.dtype == DType::kFloat64) {
    stream.launch(args.addend.data == nullptr ? kernels::fill(args.out, 0)
                                              : kernels::copy(args.addend, args.out));
    if (depth > 0) add_product_float64(stream, args);
    return;
  }

  Product product{args, depth};
  if (args.b_version != 0) product.find_kept(stream);
  ThreadPool& pool = stream.pool();
  const Index panels = ceil_div(cols, kPanelCols);
  const auto by_columns = [&](Index row_count) HWY_ATTR {
    pool.for_ranges(panels, depth * rows, [&](Index begin, Index end) HWY_ATTR {
      product.multiply({0, row_count}, {begin * kPanelCols, std::min(end * kPanelCols, cols)});
    });
  };
  // Threads share out rows or columns, never a sum. Each then reads all of the other operand, so
  // that should be the smaller.
  if (pool.threads() == 1 || (rows <= cols && panels >= pool.threads())) return by_columns(rows);
  if (product.kept != nullptr && !product.is_packed) {
    by_columns(0);
    product.is_packed = true;
  }
  pool.for_ranges(rows, depth * panels, [&](Index begin, Index end) HWY_ATTR {
    product.multiply({begin, end}, {0, cols});
  });
}

void add_kernels(KernelTable& table) { table.add(matmul); }

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_matmul_kernels)
