// The weights of a query are as many as its keys, which fits no matrix, and cost less to compute
// than the products around them. So they are never stored: each kernel finds them again.

#include <vector>

#include "core/base/activity.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/math/primitives.inl.h"

/// to += factor * term(column, count)
template <class T, class Term>
HWY_INLINE void add_scaled(T factor, Index cols, T* to, const Term& term) {
  const Pack<T> factors(factor);
  for_packs_quickly<T>(cols, [&](Index col, Index count) HWY_ATTR {
    (Pack<T>::load(to + col, count) + factors * term(col, count)).store(to + col, count);
  });
}

template <class T>
HWY_INLINE void add_scaled_row(T factor, const T* from, Index cols, T* to) {
  add_scaled(factor, cols, to,
             [&](Index col, Index count) HWY_ATTR { return Pack<T>::load(from + col, count); });
}

/// One query against the keys of its sequence. Keys count from the start of that sequence.
template <class T>
class Query {
 public:
  Query(const kernels::AttentionInputs& in, Index row)
      : in_(in), query_(in.queries.row<T>(row)), first_(in.offsets[in.owner_of(row)]) {
    note_progress();
    weights_.resize(in.offsets[in.owner_of(row) + 1] - first_);
    if (weights_.empty()) return;
    for (Index key = 0; key < size(); ++key) weights_[key] = score(key);
    const T largest = std::ranges::max(weights_);
    T total = 0;
    for (T& weight : weights_) total += weight = std::exp(weight - largest);
    for (T& weight : weights_) weight /= total;
  }

  void attend(T* out) const {
    std::fill_n(out, in_.values.cols, T{0});
    for (Index key = 0; key < size(); ++key) {
      add_scaled_row(weights_[key], value(key), in_.values.cols, out);
    }
  }

  void add_query_gradient(const T* d_out, const T* out, T* d_query, T* d_scorer) const {
    for_score_gradients(d_out, out, [&](Index key, T d_score) HWY_ATTR {
      add_through_score(key, d_score, key_row(key), d_query);
      if (!is_additive()) return;
      add_scaled(d_score, width(), d_scorer,
                 [&](Index col, Index count) HWY_ATTR { return hidden(key, col, count); });
    });
  }

  void add_memory_gradient(const T* d_out, const T* out, View d_keys, View d_values) const {
    for_score_gradients(d_out, out, [&](Index key, T d_score) HWY_ATTR {
      add_through_score(key, d_score, query_, d_keys.row<T>(first_ + key));
      add_scaled_row(weights_[key], d_out, in_.values.cols, d_values.row<T>(first_ + key));
    });
  }

 private:
  [[nodiscard]] Index size() const { return std::ssize(weights_); }
  [[nodiscard]] Index width() const { return in_.keys.cols; }
  [[nodiscard]] bool is_additive() const { return in_.scorer.data != nullptr; }
  [[nodiscard]] const T* key_row(Index key) const { return in_.keys.row<T>(first_ + key); }
  [[nodiscard]] const T* value(Index key) const { return in_.values.row<T>(first_ + key); }

  [[nodiscard]] HWY_INLINE Pack<T> hidden(Index key, Index col, Index count) const {
    return hyperbolic_tangent(Pack<T>::load(query_ + col, count) +
                              Pack<T>::load(key_row(key) + col, count));
  }

  [[nodiscard]] HWY_INLINE Pack<T> scorer(Index col, Index count) const {
    return Pack<T>::load(in_.scorer.row<T>(0) + col, count);
  }

  [[nodiscard]] T score(Index key) const {
    if (!is_additive()) return dot(query_, key_row(key), width());
    Pack<T> total;
    for_packs<T>(width(), [&](Index col, Index count) HWY_ATTR {
      total = total + scorer(col, count) * hidden(key, col, count);
    });
    return total.sum();
  }

  template <class Visit>
  void for_score_gradients(const T* d_out, const T* out, const Visit& visit) const {
    const T mean = dot(d_out, out, in_.values.cols);
    for (Index key = 0; key < size(); ++key) {
      visit(key, weights_[key] * (dot(d_out, value(key), in_.values.cols) - mean));
    }
  }

  /// Both scores are symmetric in the query and the key. `other` is the one that is not `d_own`'s.
  void add_through_score(Index key, T d_score, const T* other, T* d_own) const {
    if (!is_additive()) return add_scaled_row(d_score, other, width(), d_own);
    add_scaled(d_score, width(), d_own, [&](Index col, Index count) HWY_ATTR {
      const Pack<T> y = hidden(key, col, count);
      return scorer(col, count) * (Pack<T>(1) - y * y);
    });
  }

  const kernels::AttentionInputs& in_;
  const T* query_;
  Index first_;
  std::vector<T> weights_;
};

/// About the elements that a query touches.
Index query_cost(const kernels::AttentionInputs& in) {
  return in.keys.rows * (in.keys.cols + in.values.cols) / std::max<Index>(in.sequences, 1);
}

void attention(CpuStream& stream, const kernels::Attention& args) {
  for_rows(stream, args.out.dtype, args.out.rows, query_cost(args.in),
           [&]<class T>(Index row)
               HWY_ATTR { Query<T>(args.in, row).attend(args.out.row<T>(row)); });
}

void query_gradient(CpuStream& stream, const kernels::AttentionQueryGradient& args) {
  for_rows(
      stream, args.out.dtype, args.out.rows, query_cost(args.in), [&]<class T>(Index row) HWY_ATTR {
        T* d_query = args.d_queries.row<T>(row);
        T* d_scorer = args.d_scorer.row<T>(row);
        std::fill_n(d_query, args.d_queries.cols, T{0});
        std::fill_n(d_scorer, args.d_scorer.cols, T{0});
        Query<T>(args.in, row)
            .add_query_gradient(args.d_out.row<T>(row), args.out.row<T>(row), d_query, d_scorer);
      });
}

// Each thread owns some sequences, so the sum for every key is taken in order of query.
void memory_gradient(CpuStream& stream, const kernels::AttentionMemoryGradient& args) {
  const kernels::AttentionInputs& in = args.in;
  stream.launch(kernels::fill(args.d_keys, 0));
  stream.launch(kernels::fill(args.d_values, 0));
  const Index cost = query_cost(in) * in.queries.rows / std::max<Index>(in.sequences, 1);
  with_real_type(args.out.dtype, [&]<class T>() HWY_ATTR {
    stream.pool().for_ranges(in.sequences, cost, [&](Index begin, Index end) HWY_ATTR {
      for (Index row = 0; row < in.queries.rows; ++row) {
        if (in.owner_of(row) < begin || in.owner_of(row) >= end) continue;
        Query<T>(in, row).add_memory_gradient(args.d_out.row<T>(row), args.out.row<T>(row),
                                              args.d_keys, args.d_values);
      }
    });
  });
}

void add_kernels(KernelTable& table) {
  table.add(attention);
  table.add(query_gradient);
  table.add(memory_gradient);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_attention_kernels)
