// Multi-head attention, a tile of queries against a tile of keys at a time, as in FlashAttention.
// A thread takes one head of keys of one sequence, with all the queries that it serves, so no sum
// is shared between threads and a sequence's result does not depend on its batch.

#include "kernels/multi_head.h"

#include <vector>

#include "core/base/activity.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/multi_head.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Positions. A tile of scores then stays in the first-level cache.
constexpr Index kTile = 64;

template <class T>
constexpr T kMinusInfinity = -std::numeric_limits<T>::infinity();

template <class T>
struct Rows {
  T* data;
  Index stride;

  T* operator[](Index row) const { return data + row * stride; }
  [[nodiscard]] Rows from(Index row) const { return {(*this)[row], stride}; }
};

// Small products. Those of matmul.cc pack an operand, which tiles are too small to pay for.

/// out += a * b, or out = a * b.
template <class T>
struct Product {
  const T* a;  ///< Element (row, k) is a[row * a_row_step + k * a_depth_step].
  Index a_row_step;
  Index a_depth_step;
  Rows<const T> b;
  Rows<T> out;
  Index rows;
  Index depth;
  Index cols;
  bool adds;
};

/// Two whole packs of a row, or one pack of `count` lanes.
template <class T, bool kIsPair>
struct Strip {
  Pack<T> low;
  Pack<T> high;

  HWY_INLINE Strip() {}  // NOLINT(modernize-use-equals-default): needs the target's attributes.

  HWY_INLINE void load(const T* from, Index count) {
    low = Pack<T>::load(from, kIsPair ? Pack<T>::kLanes : count);
    if constexpr (kIsPair) high = Pack<T>::load(from + Pack<T>::kLanes);
  }

  HWY_INLINE void multiply_add(T factor, const Strip& b) {
    const auto factors = hn::Set(typename Pack<T>::Tag(), factor);
    low.raw = hn::MulAdd(factors, b.low.raw, low.raw);
    if constexpr (kIsPair) high.raw = hn::MulAdd(factors, b.high.raw, high.raw);
  }

  HWY_INLINE void store(T* to, Index count, bool adds) const {
    Strip before;
    if (adds) before.load(to, count);
    (before.low + low).store(to, kIsPair ? Pack<T>::kLanes : count);
    if constexpr (kIsPair) (before.high + high).store(to + Pack<T>::kLanes);
  }
};

/// Four rows at a time. Past the last row it repeats that one, and does not store it.
template <class T, bool kIsPair>
HWY_NOINLINE void multiply_strip(const Product<T> product, Index col) {
  const Index count = product.cols - col;
  for (Index row = 0; row < product.rows; row += 4) {
    const Index last = product.rows - 1 - row;
    const T* a = product.a + row * product.a_row_step;
    const Index to_second = std::min<Index>(1, last) * product.a_row_step;
    const Index to_third = std::min<Index>(2, last) * product.a_row_step;
    const Index to_fourth = std::min<Index>(3, last) * product.a_row_step;
    Strip<T, kIsPair> first;
    Strip<T, kIsPair> second;
    Strip<T, kIsPair> third;
    Strip<T, kIsPair> fourth;
    Strip<T, kIsPair> b;
    for (Index k = 0; k < product.depth; ++k) {
      const T* column = a + k * product.a_depth_step;
      b.load(product.b[k] + col, count);
      first.multiply_add(column[0], b);
      second.multiply_add(column[to_second], b);
      third.multiply_add(column[to_third], b);
      fourth.multiply_add(column[to_fourth], b);
    }
    first.store(product.out[row] + col, count, product.adds);
    if (last >= 1) second.store(product.out[row + 1] + col, count, product.adds);
    if (last >= 2) third.store(product.out[row + 2] + col, count, product.adds);
    if (last >= 3) fourth.store(product.out[row + 3] + col, count, product.adds);
  }
}

template <class T>
void multiply(const Product<T>& product) {
  constexpr Index kLanes = Pack<T>::kLanes;
  Index col = 0;
  for (; col + 2 * kLanes <= product.cols; col += 2 * kLanes) multiply_strip<T, true>(product, col);
  for (; col < product.cols; col += kLanes) multiply_strip<T, false>(product, col);
}

/// Replaces each score by exp(score - shift), and returns their sum.
template <class T>
HWY_INLINE T exponentiate(T* scores, Index padded_count, T shift) {
  const Pack<T> shifts(shift);
  Pack<T> total;
  for (Index at = 0; at < padded_count; at += Pack<T>::kLanes) {
    const Pack<T> power = exp(Pack<T>::load(scores + at) - shifts);
    power.store(scores + at);
    total = total + power;
  }
  return total.sum();
}

template <class T>
HWY_INLINE T largest_of(const T* scores, Index padded_count) {
  Pack<T> largest = Pack<T>::load(scores);
  for (Index at = Pack<T>::kLanes; at < padded_count; at += Pack<T>::kLanes) {
    largest.raw = hn::Max(largest.raw, Pack<T>::load(scores + at).raw);
  }
  return largest.max();
}

struct Range {
  Index first = 0;
  Index count = 0;
};

/// One thread's work, and its scratch.
template <class T>
class Tiler {
 public:
  explicit Tiler(const kernels::MultiHeadInputs& in)
      : in_(in),
        size_(in.head_size()),
        scale_(1 / std::sqrt(static_cast<T>(size_))),
        scratch_(2 * (size_ + kTile) * kTile) {}

  /// Items count the heads of keys of all sequences.
  void select(Index item) {
    const auto range = [&, sequence = item / in_.pattern.key_heads](const Index* offsets) {
      return Range{offsets[sequence], offsets[sequence + 1] - offsets[sequence]};
    };
    queries_ = range(in_.sequences.query_offsets);
    keys_ = range(in_.sequences.key_offsets);
    key_head_ = item % in_.pattern.key_heads;
  }

  // A short sequence ends before the processor has learnt its strides, so it is asked for ahead.

  void prefetch(const kernels::MultiHeadAttention& args) {
    prefetch({in_.queries, args.out}, {in_.keys, in_.values});
  }

  void prefetch(const kernels::MultiHeadGradient& args) {
    prefetch({in_.queries, args.out, args.d_out, args.d_queries},
             {in_.keys, in_.values, args.d_keys, args.d_values});
  }

  /// The softmax is taken online: a query's sums are scaled down whenever its largest score rises.
  void run(const kernels::MultiHeadAttention& args) {
    softmaxes_.assign(in_.pattern.group() * queries_.count, {});
    for_heads([&]() HWY_ATTR { clear(by_query(args.out), queries_.count); });
    for_key_tiles([&]() HWY_ATTR {
      transpose(by_key(in_.keys), scale_, turned_keys());
      for_query_tiles([&]() HWY_ATTR { attend_to_tile(by_query(args.out).from(down_.first)); });
    });
    for_heads([&]() HWY_ATTR {
      for (Index query = 0; query < queries_.count; ++query) {
        const auto [largest, total] = softmax_of(query);
        T* out = by_query(args.out)[query];
        if (total != 0) scale_row(out, size_, 1 / total, out);
        log_sum_exp(args.log_sum_exp, query) = total == 0 ? 0 : largest + std::log(total);
      }
    });
  }

  void run(const kernels::MultiHeadGradient& args) {
    for_heads([&]() HWY_ATTR { clear(by_query(args.d_queries), queries_.count); });
    for_key_tiles([&]() HWY_ATTR {
      clear(by_key(args.d_keys), across_.count);
      clear(by_key(args.d_values), across_.count);
      transpose(by_key(in_.keys), scale_, turned_keys());
      transpose(by_key(in_.values), 1, turned_values());
      for_query_tiles([&]() HWY_ATTR { add_gradients_of_tile(args); });
    });
  }

 private:
  struct Softmax {
    T largest = kMinusInfinity<T>;
    T total = 0;
  };

  void prefetch(std::initializer_list<ConstView> of_queries,
                std::initializer_list<ConstView> of_keys) {
    head_ = key_head_ * in_.pattern.group();
    across_ = {};
    const auto ask = [&](Rows<const T> rows, Index count) {
      for (Index row = 0; row < std::min(count, kTile); ++row) {
        for (Index col = 0; col < size_; col += kCacheLine / Index{sizeof(T)}) {
          __builtin_prefetch(rows[row] + col);
        }
      }
    };
    for (const ConstView& view : of_queries) ask(by_query(view), queries_.count);
    for (const ConstView& view : of_keys) ask(by_key(view), keys_.count);
  }

  // Each of these loops sets members, which the functions after them read.

  template <class Body>
  void for_heads(const Body& body) {
    const Index group = in_.pattern.group();
    for (head_ = key_head_ * group; head_ < (key_head_ + 1) * group; ++head_) body();
  }

  template <class Body>
  void for_key_tiles(const Body& body) {
    for (Index first = 0; first < keys_.count; first += kTile) {
      note_progress();
      across_ = {first, std::min(kTile, keys_.count - first)};
      body();
    }
  }

  /// Only the queries that see some key of the tile.
  template <class Body>
  void for_query_tiles(const Body& body) {
    const Index begin = std::max<Index>(across_.first - in_.pattern.after(), 0);
    const Index end =
        std::min(across_.first + across_.count + in_.pattern.before(), queries_.count);
    for_heads([&]() HWY_ATTR {
      for (Index first = begin; first < end; first += kTile) {
        down_ = {first, std::min(kTile, end - first)};
        body();
      }
    });
  }

  /// The head's columns, from the start of the sequence.
  template <class Byte>
  [[nodiscard]] auto by_query(const BasicView<Byte>& view) const {
    auto* start = view.template row<T>(queries_.first) + head_ * size_;
    return Rows<std::remove_pointer_t<decltype(start)>>{start, view.stride};
  }

  /// The head's columns, from the start of the tile.
  template <class Byte>
  [[nodiscard]] auto by_key(const BasicView<Byte>& view) const {
    auto* start = view.template row<T>(keys_.first + across_.first) + key_head_ * size_;
    return Rows<std::remove_pointer_t<decltype(start)>>{start, view.stride};
  }

  template <class Byte>
  [[nodiscard]] auto& log_sum_exp(const BasicView<Byte>& view, Index query) const {
    return view.template row<T>(queries_.first + query)[head_];
  }

  Softmax& softmax_of(Index query) {
    return softmaxes_[(head_ - key_head_ * in_.pattern.group()) * queries_.count + query];
  }

  Rows<T> scores() { return {scratch_.data(), kTile}; }
  Rows<T> d_scores() { return scores().from(kTile); }
  Rows<T> turned_keys() { return scores().from(2 * kTile); }
  Rows<T> turned_values() { return scores().from(2 * kTile + size_); }

  [[nodiscard]] Index padded_keys() const { return round_up(across_.count, Pack<T>::kLanes); }

  void clear(Rows<T> rows, Index count) const {
    for (Index row = 0; row < count; ++row) std::fill_n(rows[row], size_, T{0});
  }

  void transpose(Rows<const T> from, T factor, Rows<T> to) const {
    for (Index key = 0; key < across_.count; ++key) {
      const T* row = from[key];
      HWY_UNROLL(8)
      for (Index col = 0; col < size_; ++col) to.data[col * kTile + key] = row[col] * factor;
    }
  }

  /// tile = rows * turned, where the padding's columns may hold anything.
  void multiply_into(Rows<T> tile, Rows<const T> rows, Rows<T> turned) const {
    multiply<T>({rows.data,
                 rows.stride,
                 1,
                 {turned.data, kTile},
                 tile,
                 down_.count,
                 size_,
                 padded_keys(),
                 false});
  }

  /// sums += tile * rows, for each query.
  void add_for_queries(Rows<T> sums, Rows<T> tile, Rows<const T> rows) const {
    multiply<T>({tile.data, kTile, 1, rows, sums, down_.count, across_.count, size_, true});
  }

  /// sums += transpose(tile) * rows, for each key.
  void add_for_keys(Rows<T> sums, Rows<T> tile, Rows<const T> rows) const {
    multiply<T>({tile.data, 1, kTile, rows, sums, across_.count, down_.count, size_, true});
  }

  /// A key that a query does not see, and the padding, score minus infinity.
  void find_scores() {
    multiply_into(scores(), by_query(in_.queries).from(down_.first), turned_keys());
    for (Index row = 0; row < down_.count; ++row) {
      const Index place = down_.first + row - across_.first;
      T* own = scores()[row];
      std::fill_n(own, std::max<Index>(place - in_.pattern.before(), 0), kMinusInfinity<T>);
      std::fill(own + std::min(place + in_.pattern.after() + 1, across_.count), own + padded_keys(),
                kMinusInfinity<T>);
    }
  }

  void drop(T* weights, Index query) const {
    if (in_.dropout.rate == 0) return;
    const RandomKey key = in_.dropout.key_of(queries_.first + query, head_);
    const std::uint32_t threshold = in_.dropout.threshold();
    const auto gain = static_cast<T>(1 / (1 - in_.dropout.rate));
    const auto first = static_cast<std::uint32_t>(across_.first);
    const auto count = static_cast<std::uint32_t>(padded_keys());
    // A plain loop, which the compiler vectorises for this instruction set.
    for (std::uint32_t at = 0; at < count; ++at) {
      weights[at] *= gain * static_cast<T>(key.column_bits(first + at) >= threshold);
    }
  }

  void attend_to_tile(Rows<T> out) {
    find_scores();
    for (Index row = 0; row < down_.count; ++row) {
      auto& [largest, total] = softmax_of(down_.first + row);
      const T highest = largest_of(scores()[row], padded_keys());
      if (highest > largest && total != 0) {
        const T factor = std::exp(largest - highest);
        total *= factor;
        scale_row(out[row], size_, factor, out[row]);
      }
      largest = std::max(largest, highest);
      total += exponentiate(scores()[row], padded_keys(), largest);
      drop(scores()[row], down_.first + row);
    }
    add_for_queries(out, scores(), by_key(in_.values));
  }

  void add_gradients_of_tile(const kernels::MultiHeadGradient& args) {
    const Rows<const T> d_out = by_query(args.d_out).from(down_.first);
    find_scores();
    multiply_into(d_scores(), d_out, turned_values());
    for (Index row = 0; row < down_.count; ++row) {
      const Index query = down_.first + row;
      T* weights = scores()[row];
      T* slopes = d_scores()[row];
      exponentiate(weights, padded_keys(), log_sum_exp(args.log_sum_exp, query));
      drop(slopes, query);
      const Pack<T> mean(dot(d_out[row], by_query(args.out)[query], size_));
      for (Index at = 0; at < padded_keys(); at += Pack<T>::kLanes) {
        const Pack<T> excess = Pack<T>::load(slopes + at) - mean;
        (Pack<T>::load(weights + at) * excess * Pack<T>(scale_)).store(slopes + at);
      }
      drop(weights, query);
    }
    add_for_keys(by_key(args.d_values), scores(), d_out);
    add_for_keys(by_key(args.d_keys), d_scores(), by_query(in_.queries).from(down_.first));
    add_for_queries(by_query(args.d_queries).from(down_.first), d_scores(), by_key(in_.keys));
  }

  const kernels::MultiHeadInputs& in_;
  Index size_;
  T scale_;
  std::vector<T> scratch_;
  std::vector<Softmax> softmaxes_;  ///< By head of the group, and then by query.

  Range queries_;  ///< The sequence's rows.
  Range keys_;
  Index key_head_ = 0;
  Index head_ = 0;
  Range down_;    ///< The positions of the tile's queries.
  Range across_;  ///< Those of its keys.
};

template <class Args>
void run_in_tiles(CpuStream& stream, const Args& args) {
  const kernels::MultiHeadInputs& in = args.in;
  const Index items = in.sequences.count * in.pattern.key_heads;
  if (items == 0) return;
  const Index cost = in.queries.rows * in.queries.cols / items * in.keys.rows / in.sequences.count;
  with_real_type(in.queries.dtype, [&]<class T>() HWY_ATTR {
    stream.pool().for_ranges(items, cost, [&](Index begin, Index end) HWY_ATTR {
      Tiler<T> tiler(in);
      for (Index item = begin; item < end; ++item) {
        if (item + 1 < end) {
          tiler.select(item + 1);
          tiler.prefetch(args);
        }
        tiler.select(item);
        tiler.run(args);
      }
    });
  });
}

/// A lone query has no use for tiles.
template <class T>
void attend_to_ancestors(const kernels::CachedAttention& args, Index row, std::vector<T>& weights) {
  const auto [ancestors, steps] = args.ancestry;
  const Index size = args.queries.cols / args.pattern.heads;
  const T scale = 1 / std::sqrt(static_cast<T>(size));
  const Index seen = std::min(steps, args.pattern.before());
  const Index* earlier = ancestors + (row + 1) * steps - seen;
  const Index padded = round_up(seen + 1, Pack<T>::kLanes);
  for (Index head = 0; head < args.pattern.heads; ++head) {
    const auto at_step = [&](const ConstView& cache, const ConstView& own, Index step) {
      return (step < seen ? cache.row<T>(earlier[step]) : own.row<T>(row)) +
             head / args.pattern.group() * size;
    };
    const T* query = args.queries.row<T>(row) + head * size;
    weights.assign(padded, kMinusInfinity<T>);
    for (Index step = 0; step <= seen; ++step) {
      weights[step] = dot(query, at_step(args.cached_keys, args.keys, step), size) * scale;
    }
    const T total = exponentiate(weights.data(), padded, largest_of(weights.data(), padded));
    T* out = args.out.row<T>(row) + head * size;
    std::fill_n(out, size, T{0});
    for (Index step = 0; step <= seen; ++step) {
      const Pack<T> share(weights[step] / total);
      const T* value = at_step(args.cached_values, args.values, step);
      for_packs_quickly<T>(size, [&](Index col, Index count) HWY_ATTR {
        const Pack<T> term = share * Pack<T>::load(value + col, count);
        (Pack<T>::load(out + col, count) + term).store(out + col, count);
      });
    }
  }
}

void cached_attention(CpuStream& stream, const kernels::CachedAttention& args) {
  const Index cost = 2 * (args.ancestry.steps + 1) * args.out.cols;
  with_real_type(args.out.dtype, [&]<class T>() HWY_ATTR {
    stream.pool().for_ranges(args.out.rows, cost, [&](Index begin, Index end) HWY_ATTR {
      std::vector<T> weights;
      for (Index row = begin; row < end; ++row) attend_to_ancestors(args, row, weights);
    });
  });
}

void add_kernels(KernelTable& table) {
  table.add(run_in_tiles<kernels::MultiHeadAttention>);
  table.add(run_in_tiles<kernels::MultiHeadGradient>);
  table.add(cached_attention);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_multi_head_kernels)
