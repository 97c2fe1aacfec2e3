// Multi-head attention in tiles, as in FlashAttention. A block owns 32 positions of one sequence
// and head, goes through the tiles of the other side that they see, and keeps its sums in
// registers. It is the only writer of its rows, so there are no atomics. A head that is wider than
// a tile is shared out among blocks, each of which finds the scores again.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/multi_head.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's checks cannot run on a GPU.

namespace troupe::cuda {
namespace {

constexpr int kTile = 32;
constexpr int kSide = 8;  ///< A block's threads are a square. Those of a line share their rows.
constexpr int kTileThreads = kSide * kSide;
constexpr int kEach = kTile / kSide;  ///< A thread has this many rows, and scores in each.

/// Rows and columns of a tile are dealt out in turn, so that neighbours read different banks.
TROUPE_MATH int own_place(int number) { return threadIdx.x / kSide + number * kSide; }
TROUPE_MATH int other_place(int number) { return threadIdx.x % kSide + number * kSide; }

template <class Body>
TROUPE_MATH void for_own_scores(const Body& body) {
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
#pragma unroll
    for (int j = 0; j < kEach; ++j) body(i, j);
  }
}

struct Range {
  Index first;
  Index count;
};

TROUPE_MATH Range range_of(const Index* offsets, Index sequence) {
  return {offsets[sequence], offsets[sequence + 1] - offsets[sequence]};
}

/// Where the block's tile lies. Sequence s has the blocks from offsets[s] / kTile + s on, which are
/// enough, and which the host can count without knowing any length.
struct Place {
  TROUPE_MATH Place(const Index* offsets, Index count) {
    for (Index end = count; end - sequence > 1;) {
      const Index middle = (sequence + end) / 2;
      const bool starts_later = offsets[middle] / kTile + middle > blockIdx.x;
      end = starts_later ? middle : end;
      sequence = starts_later ? sequence : middle;
    }
    first = (blockIdx.x - offsets[sequence] / kTile - sequence) * kTile;
  }

  Index sequence = 0;
  Index first = 0;  ///< It may lie beyond the sequence's end.
};

/// One head of a sequence's rows, from some position on.
template <class T>
struct Slab {
  T* data;
  Index stride;
  Index rows;
};

/// The products of a block. `kCols` are the columns of a head that a tile holds at once.
template <class T, int kCols>
struct Tiles {
  static constexpr int kLanes = 16 / sizeof(T);
  static constexpr int kRowPacks = kCols / kLanes;
  static constexpr int kOwnPacks = kRowPacks / kSide;
  using P = Pack<T, kLanes>;
  using Scores = T[kEach][kEach];
  using Sums = P[kEach][kOwnPacks];

  /// Each row has a spare pack, which moves the next to other banks.
  struct Shared {
    P own[kTile][kRowPacks + 1];
    P other[kTile][kRowPacks + 1];
    P weights[kTile][kTile / kLanes + 1];
  };

  [[nodiscard]] TROUPE_MATH int parts() const { return (size + kCols - 1) / kCols; }
  [[nodiscard]] TROUPE_MATH int own_head() const { return blockIdx.y / parts(); }
  /// The first of the columns that the block sums.
  [[nodiscard]] TROUPE_MATH int own_col() const { return blockIdx.y % parts() * kCols; }
  [[nodiscard]] TROUPE_MATH T scale() const { return 1 / std::sqrt(static_cast<T>(size)); }

  template <class Byte>
  [[nodiscard]] TROUPE_MATH auto slab(const BasicView<Byte>& view, Range sequence, Index first,
                                      Index head) const {
    auto* start = &element<T>(view, sequence.first + first, head * size);
    return Slab<std::remove_pointer_t<decltype(start)>>{start, view.stride, sequence.count - first};
  }

  /// What lies beyond the sequence or the head is zeros.
  TROUPE_MATH void fetch(P (&to)[kTile][kRowPacks + 1], Slab<const T> from, int first_col) const {
    const int pack = threadIdx.x % kRowPacks;
    const int col = first_col + pack * kLanes;
#pragma unroll 4
    for (int row = threadIdx.x / kRowPacks; row < kTile; row += kTileThreads / kRowPacks) {
      P values(0);
      if (row < from.rows && col < size) {
        const T* start = from.data + row * from.stride + col;
        values = is_wide ? *reinterpret_cast<const P*>(start)
                         : P::of([&](int at) { return col + at < size ? start[at] : 0; });
      }
      to[row][pack] = values;
    }
  }

  /// scores = own * transpose(other)
  TROUPE_MATH void multiply(Scores& scores, Slab<const T> own, Slab<const T> other) const {
    for_own_scores([&](int i, int j) { scores[i][j] = 0; });
    for (int col = 0; col < size; col += kCols) {
      __syncthreads();
      fetch(shared.own, own, col);
      fetch(shared.other, other, col);
      __syncthreads();
#pragma unroll 2
      for (int pack = 0; pack < kRowPacks; ++pack) {
        for_own_scores([&](int i, int j) {
          const P a = shared.own[own_place(i)][pack];
          const P b = shared.other[other_place(j)][pack];
#pragma unroll
          for (int at = 0; at < kLanes; ++at) scores[i][j] += a[at] * b[at];
        });
      }
    }
  }

  template <class Body>
  TROUPE_MATH static void for_own_sums(const Body& body) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
#pragma unroll
      for (int pack = 0; pack < kOwnPacks; ++pack) body(i, pack);
    }
  }

  /// sums += weights * other. A `multiply` comes between any two calls.
  TROUPE_MATH void accumulate(Sums& sums, const Scores& weights, Slab<const T> other) const {
    for_own_scores([&](int i, int j) {
      const int place = other_place(j);
      shared.weights[own_place(i)][place / kLanes].lanes[place % kLanes] = weights[i][j];
    });
    __syncthreads();
    fetch(shared.other, other, own_col());
    __syncthreads();
#pragma unroll 2
    for (int run = 0; run < kTile / kLanes; ++run) {
      for_own_sums([&](int i, int pack) {
        const P shares = shared.weights[own_place(i)][run];
#pragma unroll
        for (int at = 0; at < kLanes; ++at) {
          const P row = shared.other[run * kLanes + at][other_place(pack)];
          sums[i][pack] = sums[i][pack] + P(shares[at]) * row;
        }
      });
    }
  }

  TROUPE_MATH void write(Slab<T> to, const Sums& sums) const {
    for_own_sums([&](int i, int pack) {
      const int col = own_col() + other_place(pack) * kLanes;
      if (own_place(i) >= to.rows || col >= size) return;
      T* start = to.data + own_place(i) * to.stride + col;
      if (is_wide) {
        *reinterpret_cast<P*>(start) = sums[i][pack];
        return;
      }
#pragma unroll
      for (int at = 0; at < kLanes; ++at) {
        if (col + at < size) start[at] = sums[i][pack][at];
      }
    });
  }

  Shared& shared;
  int size;  ///< Of a head.
  bool is_wide;
};

TROUPE_MATH bool sees(const AttentionPattern& pattern, Index query, Index key) {
  return key >= query - pattern.before() && key <= query + pattern.after();
}

/// What a weight is multiplied by.
template <class T>
TROUPE_MATH T dropout_factor(const kernels::WeightDropout& dropout, RandomKey key, Index position) {
  const bool is_kept = key.column_bits(static_cast<std::uint32_t>(position)) >= dropout.threshold();
  return is_kept ? static_cast<T>(1 / (1 - dropout.rate)) : 0;
}

/// The online softmax of one query, of which each thread of its row has a share of the total.
template <class T>
struct RunningSoftmax {
  /// Turns scores into weights. Returns what the earlier sums have to be multiplied by.
  TROUPE_MATH T weigh(T (&scores)[kEach]) {
    T highest = largest;
    for (const T score : scores) highest = larger(highest, score);
    highest = warp_reduce<kSide>(highest, [](T a, T b) { return larger(a, b); });
    const T shift = highest == lowest<T>() ? 0 : highest;
    const T factor = std::exp(largest - shift);
    largest = highest;
    total *= factor;
    for (T& score : scores) total += score = std::exp(score - shift);
    return factor;
  }

  T largest = lowest<T>();
  T total = 0;
};

template <class T, int kCols>
__global__ void __launch_bounds__(kTileThreads)
    multi_head_kernel(kernels::MultiHeadAttention args, bool is_wide) {
  using Block = Tiles<T, kCols>;
  using P = Block::P;
  __shared__ typename Block::Shared shared;
  const kernels::MultiHeadInputs& in = args.in;
  const Block tiles{shared, static_cast<int>(in.head_size()), is_wide};
  const Place place(in.sequences.query_offsets, in.sequences.count);
  const Range queries = range_of(in.sequences.query_offsets, place.sequence);
  const Range keys = range_of(in.sequences.key_offsets, place.sequence);
  if (place.first >= queries.count) return;
  const int head = tiles.own_head();
  const Index key_head = head / in.pattern.group();
  const auto row_of = [&](int i) {
    return queries.first + std::min(place.first + own_place(i), queries.count - 1);
  };

  RunningSoftmax<T> softmaxes[kEach];
  typename Block::Sums sums;
  Block::for_own_sums([&](int i, int pack) { sums[i][pack] = P(0); });
  const Index end = std::min(place.first + kTile + in.pattern.after(), keys.count);
  for (Index first = std::max<Index>(place.first - in.pattern.before(), 0); first < end;
       first += kTile) {
    typename Block::Scores scores;
    tiles.multiply(scores, tiles.slab(in.queries, queries, place.first, head),
                   tiles.slab(in.keys, keys, first, key_head));
    for_own_scores([&](int i, int j) {
      const Index key = first + other_place(j);
      const bool is_seen = key < end && sees(in.pattern, place.first + own_place(i), key);
      scores[i][j] = is_seen ? scores[i][j] * tiles.scale() : lowest<T>();
    });
    T factors[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) factors[i] = softmaxes[i].weigh(scores[i]);
    Block::for_own_sums([&](int i, int pack) { sums[i][pack] = sums[i][pack] * P(factors[i]); });
    if (in.dropout.rate > 0) {
      for_own_scores([&](int i, int j) {
        const RandomKey key = in.dropout.key_of(row_of(i), head);
        scores[i][j] *= dropout_factor<T>(in.dropout, key, first + other_place(j));
      });
    }
    tiles.accumulate(sums, scores, tiles.slab(in.values, keys, first, key_head));
  }

  T shares[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const T total = warp_reduce<kSide>(softmaxes[i].total, [](T a, T b) { return a + b; });
    shares[i] = total == 0 ? 0 : 1 / total;
    if (tiles.own_col() + other_place(0) > 0 || place.first + own_place(i) >= queries.count) {
      continue;
    }
    element<T>(args.log_sum_exp, row_of(i), head) =
        total == 0 ? 0 : softmaxes[i].largest + std::log(total);
  }
  Block::for_own_sums([&](int i, int pack) { sums[i][pack] = sums[i][pack] * P(shares[i]); });
  tiles.write(tiles.slab(args.out, queries, place.first, head), sums);
}

/// The gradient that a block sums. All three are in one launch.
enum class Side : std::uint8_t { kQueries, kKeys, kValues };

/// What the gradient needs of each query of a tile.
template <class T>
struct QueryFigures {
  T log_sum_exp[kTile];
  T mean[kTile];  ///< d_out . out, the weighted mean of the weights' gradients.
  std::uint64_t dropout_keys[kTile];
};

template <class T, int kCols, Side kOwn>
class GradientBlock {
 public:
  using Block = Tiles<T, kCols>;
  static constexpr bool kOwnsQueries = kOwn == Side::kQueries;

  TROUPE_MATH GradientBlock(const kernels::MultiHeadGradient& args, const Block& tiles,
                            QueryFigures<T>& figures)
      : args_(args),
        tiles_(tiles),
        figures_(figures),
        place_(kOwnsQueries ? args.in.sequences.query_offsets : args.in.sequences.key_offsets,
               args.in.sequences.count),
        queries_(range_of(args.in.sequences.query_offsets, place_.sequence)),
        keys_(range_of(args.in.sequences.key_offsets, place_.sequence)) {}

  TROUPE_MATH void run(const View& gradient) {
    const AttentionPattern& pattern = args_.in.pattern;
    const Range own = kOwnsQueries ? queries_ : keys_;
    const Index group = kOwnsQueries ? 1 : pattern.group();
    const int own_head = tiles_.own_head();
    if (place_.first >= own.count || own_head * group >= pattern.heads) return;

    const Index back = kOwnsQueries ? pattern.before() : pattern.after();
    const Index forth = kOwnsQueries ? pattern.after() : pattern.before();
    const Index begin = std::max<Index>(place_.first - back, 0);
    const Index end =
        std::min(place_.first + kTile + forth, kOwnsQueries ? keys_.count : queries_.count);
    typename Block::Sums sums;
    Block::for_own_sums([&](int i, int pack) { sums[i][pack] = typename Block::P(0); });
    for (Index head = own_head * group; head < (own_head + 1) * group; ++head) {
      if constexpr (kOwnsQueries) {
        find_figures(place_.first, head);
        for (Index first = begin; first < end; first += kTile) add(sums, place_.first, first, head);
      } else {
        for (Index first = begin; first < end; first += kTile) {
          find_figures(first, head);
          add(sums, first, place_.first, head);
        }
      }
    }
    tiles_.write(tiles_.slab(gradient, own, place_.first, own_head), sums);
  }

 private:
  /// Two threads share each query. The barriers of `add` lie between this and all readers.
  TROUPE_MATH void find_figures(Index first_query, Index head) {
    const int place = threadIdx.x / 2;
    const Index row = queries_.first + std::min(first_query + place, queries_.count - 1);
    T mean = 0;
    for (int col = threadIdx.x % 2; kOwn != Side::kValues && col < tiles_.size; col += 2) {
      const Index at = head * tiles_.size + col;
      mean += element<T>(args_.d_out, row, at) * element<T>(args_.out, row, at);
    }
    mean += __shfl_xor_sync(kAllLanes, mean, 1);
    if (threadIdx.x % 2 == 1) return;
    figures_.mean[place] = mean;
    figures_.log_sum_exp[place] = element<T>(args_.log_sum_exp, row, head);
    const kernels::WeightDropout& dropout = args_.in.dropout;
    figures_.dropout_keys[place] = dropout.rate > 0 ? dropout.key_of(row, head).bits() : 0;
  }

  TROUPE_MATH void multiply(Block::Scores& scores, Slab<const T> by_query,
                            Slab<const T> by_key) const {
    tiles_.multiply(scores, kOwnsQueries ? by_query : by_key, kOwnsQueries ? by_key : by_query);
  }

  TROUPE_MATH void add(Block::Sums& sums, Index first_query, Index first_key, Index head) {
    const kernels::MultiHeadInputs& in = args_.in;
    const Index key_head = head / in.pattern.group();
    const Slab<const T> queries = tiles_.slab(in.queries, queries_, first_query, head);
    const Slab<const T> keys = tiles_.slab(in.keys, keys_, first_key, key_head);
    const Slab<const T> d_out = tiles_.slab(args_.d_out, queries_, first_query, head);
    typename Block::Scores scores;
    [[maybe_unused]] typename Block::Scores d_weights;
    multiply(scores, queries, keys);
    if constexpr (kOwn != Side::kValues) {
      multiply(d_weights, d_out, tiles_.slab(in.values, keys_, first_key, key_head));
    }
    for_own_scores([&](int i, int j) {
      const int query = kOwnsQueries ? own_place(i) : other_place(j);
      const int key = kOwnsQueries ? other_place(j) : own_place(i);
      const T weight = std::exp(scores[i][j] * tiles_.scale() - figures_.log_sum_exp[query]);
      const RandomKey draw(figures_.dropout_keys[query]);
      T slope = in.dropout.rate > 0 ? dropout_factor<T>(in.dropout, draw, first_key + key) : 1;
      if constexpr (kOwn != Side::kValues) {
        slope = (d_weights[i][j] * slope - figures_.mean[query]) * tiles_.scale();
      }
      const bool is_seen = query < queries.rows && key < keys.rows &&
                           sees(in.pattern, first_query + query, first_key + key);
      scores[i][j] = is_seen ? weight * slope : 0;
    });
    const Slab<const T> for_keys = kOwn == Side::kKeys ? queries : d_out;
    tiles_.accumulate(sums, scores, kOwnsQueries ? keys : for_keys);
  }

  const kernels::MultiHeadGradient& args_;
  const Block& tiles_;
  QueryFigures<T>& figures_;
  Place place_;
  Range queries_;
  Range keys_;
};

// Unless it is told that one block to a multiprocessor will do, ptxas spills to make room for six.
template <class T, int kCols>
__global__ void __launch_bounds__(kTileThreads, 1)
    multi_head_gradient_kernel(kernels::MultiHeadGradient args, bool is_wide) {
  __shared__ typename Tiles<T, kCols>::Shared shared;
  __shared__ QueryFigures<T> figures;
  const Tiles<T, kCols> tiles{shared, static_cast<int>(args.in.head_size()), is_wide};
  if (blockIdx.z == 0) {
    GradientBlock<T, kCols, Side::kQueries>(args, tiles, figures).run(args.d_queries);
  } else if (blockIdx.z == 1) {
    GradientBlock<T, kCols, Side::kKeys>(args, tiles, figures).run(args.d_keys);
  } else {
    GradientBlock<T, kCols, Side::kValues>(args, tiles, figures).run(args.d_values);
  }
}

/// Calls start.operator()<T, kCols>(grid, is_wide), for tiles that cover so many rows.
template <class Start>
void with_tiles(const kernels::MultiHeadInputs& in, Index rows, unsigned sides,
                std::initializer_list<ConstView> others, const Start& start) {
  const Index size = in.head_size();
  const bool is_wide =
      size % kWideLanes == 0 && are_wide({in.queries, in.keys, in.values}) && are_wide(others);
  const auto grid = [&](Index cols) {
    const Index blocks = rows == 0 ? 0 : rows / kTile + in.sequences.count;
    return Grid{dim3(blocks, in.pattern.heads * ceil_div(size, cols), sides), dim3(kTileThreads)};
  };
  if (in.queries.dtype == DType::kFloat64) {
    start.template operator()<double, 16>(grid(16), is_wide);
  } else if (size <= 32) {
    start.template operator()<float, 32>(grid(32), is_wide);
  } else {
    start.template operator()<float, 64>(grid(64), is_wide);
  }
}

void multi_head_attention(CudaStream& stream, const kernels::MultiHeadAttention& args) {
  with_tiles(args.in, args.out.rows, 1, {args.out}, [&]<class T, int kCols>(Grid grid, bool wide) {
    launch(stream, multi_head_kernel<T, kCols>, grid, args, wide);
  });
}

void multi_head_gradient(CudaStream& stream, const kernels::MultiHeadGradient& args) {
  with_tiles(args.in, std::max(args.d_queries.rows, args.d_keys.rows), 3,
             {args.d_out, args.d_queries, args.d_keys, args.d_values},
             [&]<class T, int kCols>(Grid grid, bool wide) {
               launch(stream, multi_head_gradient_kernel<T, kCols>, grid, args, wide);
             });
}

/// A warp takes one head of one hypothesis. Its lanes score 32 steps at a time, and then share out
/// the columns, whose sums they keep in the output.
template <class T>
__global__ void cached_attention_kernel(kernels::CachedAttention args) {
  const Index row = own_row() / args.pattern.heads;
  const Index head = own_row() % args.pattern.heads;
  if (row >= args.out.rows) return;
  const Index size = args.out.cols / args.pattern.heads;
  const Index steps = args.ancestry.steps;
  const auto at_step = [&](const ConstView& cache, const ConstView& own, Index step) {
    const Index col = head / args.pattern.group() * size;
    return step < steps ? &element<T>(cache, args.ancestry.rows[row * steps + step], col)
                        : &element<T>(own, row, col);
  };
  const T* query = &element<T>(args.queries, row, head * size);
  T* out = &element<T>(args.out, row, head * size);

  T largest = lowest<T>();
  T total = 0;
  const Index begin = std::max<Index>(steps - args.pattern.before(), 0);
  for (Index first = begin; first <= steps; first += kWarp) {
    const Index count = std::min<Index>(+kWarp, steps + 1 - first);
    T score = lowest<T>();
    if (Index{threadIdx.x} < count) {
      const T* key = at_step(args.cached_keys, args.keys, first + threadIdx.x);
      score = 0;
      for (Index col = 0; col < size; ++col) score += query[col] * key[col];
      score /= std::sqrt(static_cast<T>(size));
    }
    const T highest = larger(largest, warp_reduce(score, [](T a, T b) { return larger(a, b); }));
    const T weight = std::exp(score - highest);
    const T earlier = total * std::exp(largest - highest);
    largest = highest;
    total = earlier + warp_sum(weight);
    for (Index col = threadIdx.x; col - threadIdx.x < size; col += kWarp) {
      T sum = first == begin || col >= size ? 0 : out[col] * earlier;
      for (int lane = 0; lane < count; ++lane) {
        const T share = __shfl_sync(kAllLanes, weight, lane);
        if (col < size) sum += share * at_step(args.cached_values, args.values, first + lane)[col];
      }
      if (col < size) out[col] = sum / total;
    }
  }
}

void cached_attention(CudaStream& stream, const kernels::CachedAttention& args) {
  with_real_type(args.out.dtype, [&]<class T>() {
    launch(stream, cached_attention_kernel<T>, team_grid(args.out.rows * args.pattern.heads, 1),
           args);
  });
}

}  // namespace

void add_multi_head_kernels(KernelTable& table) {
  table.add(multi_head_attention);
  table.add(multi_head_gradient);
  table.add(cached_attention);
}

}  // namespace troupe::cuda

// NOLINTEND(modernize-avoid-c-arrays)
