// The register tile of float32 products, and the panels that it reads. matmul.cc includes this
// inside its namespace, once for each instruction set.

using Floats = Pack<float>;

// The sums of a tile take three quarters of the registers, which hides the latency of the
// multiply-add units and leaves room for the operands. AVX2 has 16, and AVX-512 and NEON have 32.
constexpr Index kTileRows = 6;
constexpr Index kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr Index kPanelCols = kTileVectors * Floats::kLanes;

constexpr Index kLineFloats = kCacheLine / sizeof(float);
// Panels stream in from the second-level cache.
constexpr Index kFloatsAhead = 384;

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
  Rows<const float> addend;
  Rows<float> out;
  Index cols = 0;
};

/// Vectors side by side, as named members: g++ 12 keeps an array of them in memory.
template <int kVectors>
struct Strip {
  Floats first;
  Strip<kVectors - 1> rest;

  HWY_INLINE void load(const float* from) {
    first = Floats::load(from);
    if constexpr (kVectors > 1) rest.load(from + Floats::kLanes);
  }

  HWY_INLINE void multiply_add(Floats factor, const Strip& b) {
    first.raw = hn::MulAdd(factor.raw, b.first.raw, first.raw);
    if constexpr (kVectors > 1) rest.multiply_add(factor, b.rest);
  }

  // Of these two, only the last vector may have fewer than all its columns.

  HWY_INLINE void add(const float* from, Index cols) {
    first = first + Floats::load(from, kVectors > 1 ? Floats::kLanes : cols);
    if constexpr (kVectors > 1) rest.add(from + Floats::kLanes, cols - Floats::kLanes);
  }

  HWY_INLINE void store(float* to, Index cols) const {
    first.store(to, kVectors > 1 ? Floats::kLanes : cols);
    if constexpr (kVectors > 1) rest.store(to + Floats::kLanes, cols - Floats::kLanes);
  }

  HWY_INLINE Strip() {}  // NOLINT(modernize-use-equals-default): needs the target's attributes.
};

template <>
struct Strip<0> {};

template <int kRows, int kVectors>
struct Sums {
  Strip<kVectors> top;
  Sums<kRows - 1, kVectors> below;

  HWY_INLINE void multiply_add(const float* a, Index a_row_step, const Strip<kVectors>& b) {
    top.multiply_add(Floats(hn::Set(Floats::Tag(), *a)), b);
    if constexpr (kRows > 1) below.multiply_add(a + a_row_step, a_row_step, b);
  }

  HWY_INLINE void store(Rows<const float> addend, Rows<float> out, Index cols) {
    if (addend.data != nullptr) top.add(addend.data, cols);
    top.store(out.data, cols);
    if constexpr (kRows > 1) {
      below.store(addend.from(1, 0), {out.data + out.stride, out.stride}, cols);
    }
  }

  HWY_INLINE Sums() {}  // NOLINT(modernize-use-equals-default): as above.
};

template <int kVectors>
struct Sums<0, kVectors> {};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_vectors(const Tile& tile) {
  for (Index row = 0; row < kRows; ++row) {
    for (Index col = 0; col < kVectors * Floats::kLanes; col += kLineFloats) {
      __builtin_prefetch(tile.addend.from(row, col).data);
      __builtin_prefetch(tile.out.from(row, col).data, 1);
    }
  }
  Sums<kRows, kVectors> sums;
  Strip<kVectors> strip;
  const float* a = tile.a;
  const float* end = tile.panel + tile.depth * kPanelCols;
  HWY_UNROLL(4)
  for (const float* b = tile.panel; b != end; b += kPanelCols, a += tile.a_depth_step) {
    for (Index col = 0; col < kVectors * Floats::kLanes; col += kLineFloats) {
      __builtin_prefetch(b + kFloatsAhead + col);
    }
    strip.load(b);
    sums.multiply_add(a, tile.a_row_step, strip);
  }
  sums.store(tile.addend, tile.out, tile.cols);
}

template <std::size_t... kShapes>
constexpr auto tiles_by_shape(std::index_sequence<kShapes...> /*shapes*/) {
  return std::array{multiply_vectors<kShapes / kTileVectors + 1, kShapes % kTileVectors + 1>...};
}

/// Of up to kTileRows rows and kPanelCols columns. An element's sum is the same in every shape.
HWY_INLINE void multiply_tile(Index rows, const Tile& tile) {
  static constexpr auto kTiles =
      tiles_by_shape(std::make_index_sequence<kTileRows * kTileVectors>());
  kTiles[(rows - 1) * kTileVectors + (tile.cols - 1) / Floats::kLanes](tile);
}

#if HWY_TARGET != HWY_SCALAR
/// Four floats from every fourth row, side by side.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quarters(Tag tag, const float* from, Index stride) {
  constexpr Index kLanes = hn::MaxLanes(Tag());
  if constexpr (kLanes == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quarters(half, from + kLanes / 2 * stride, stride),
                       load_quarters(half, from, stride));
  }
}
#endif

/// to[k, col] = from[col, k], for 4 of k and a vector of columns.
HWY_INLINE void transpose_strip(Rows<const float> from, float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (Index k = 0; k < 4; ++k) to[k * kPanelCols] = from.data[k];
#else
  // Interleaving stays within each four lanes.
  const Floats::Tag tag;
  const auto rows = [&](Index first) HWY_ATTR {
    return load_quarters(tag, from.data + first * from.stride, from.stride);
  };
  const auto low_even = hn::InterleaveLower(tag, rows(0), rows(2));
  const auto low_odd = hn::InterleaveLower(tag, rows(1), rows(3));
  const auto high_even = hn::InterleaveUpper(tag, rows(0), rows(2));
  const auto high_odd = hn::InterleaveUpper(tag, rows(1), rows(3));
  hn::StoreU(hn::InterleaveLower(tag, low_even, low_odd), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, low_even, low_odd), tag, to + kPanelCols);
  hn::StoreU(hn::InterleaveLower(tag, high_even, high_odd), tag, to + 2 * kPanelCols);
  hn::StoreU(hn::InterleaveUpper(tag, high_even, high_odd), tag, to + 3 * kPanelCols);
#endif
}

/// panel[k, col] = from[col, k], for up to kPanelCols columns.
HWY_NOINLINE void transpose_panel(Rows<const float> from, Index depth, Index cols, float* panel) {
  const Index whole_depth = depth - depth % 4;
  const Index whole_cols = cols - cols % Floats::kLanes;
  // A strip's rows are read from end to end, while those of the next are asked for.
  for (Index col = 0; col < whole_cols; col += Floats::kLanes) {
    const float* next = from.data + (col + Floats::kLanes) * from.stride;
    for (Index k = 0; k < whole_depth; k += 4) {
      for (Index row = k / 4 % 4; row < Floats::kLanes; row += 4) {
        __builtin_prefetch(next + row * from.stride + k);
      }
      transpose_strip({from.data + col * from.stride + k, from.stride},
                      panel + k * kPanelCols + col);
    }
  }
  for (Index col = 0; col < cols; ++col) {
    for (Index k = col < whole_cols ? whole_depth : 0; k < depth; ++k) {
      panel[k * kPanelCols + col] = from.data[col * from.stride + k];
    }
  }
}

/// Lays out [depth, cols] of a right operand as panels of [depth, kPanelCols], padded with zeros.
/// `from` is [cols, depth] if it is transposed.
HWY_NOINLINE void pack_panels(Rows<const float> from, bool transposed, Index depth, Index cols,
                              float* panels) {
  const Index whole = cols - cols % kPanelCols;
  if (whole < cols) std::fill_n(panels + whole * depth, depth * kPanelCols, 0);
  if (transposed) {
    for (Index col = 0; col < cols; col += kPanelCols) {
      transpose_panel(from.from(col, 0), depth, std::min(kPanelCols, cols - col),
                      panels + col * depth);
    }
    return;
  }
  Strip<kTileVectors> strip;
  for (Index k = 0; k < depth; ++k) {
    const float* row = from.data + k * from.stride;
    for (Index col = 0; col < whole; col += kPanelCols) {
      strip.load(row + col);
      strip.store(panels + col * depth + k * kPanelCols, kPanelCols);
    }
    if (whole < cols) {
      scale_row(row + whole, cols - whole, 1, panels + whole * depth + k * kPanelCols);
    }
  }
}

/// Lays out [depth, rows] of a transposed left operand as tiles of [depth, kTileRows]. In place, a
/// tile would take a cache line for each k, and as a rule all in the same few sets.
HWY_NOINLINE void pack_tiles(Rows<const float> from, Index depth, Index rows, float* tiles) {
  const Index whole = rows - rows % kTileRows;
  for (Index k = 0; k < depth; ++k) {
    const float* source = from.data + k * from.stride;
    for (Index row = 0; row < whole; row += kTileRows) {
      std::memcpy(tiles + row * depth + k * kTileRows, source + row, kTileRows * sizeof(float));
    }
    if (whole < rows) {
      std::copy(source + whole, source + rows, tiles + whole * depth + k * kTileRows);
    }
  }
}
