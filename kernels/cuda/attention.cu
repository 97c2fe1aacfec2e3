// A block takes one query. Its warps share out the keys to score them, and then its threads share
// out the columns. As on the CPU, each kernel finds the weights again; here they pass through
// scratch memory with a row for each query.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/cuda/segments.cuh"
#include "kernels/cuda/term_groups.h"

namespace troupe::cuda {
namespace {

#include "kernels/math/primitives.inl.h"

constexpr int kQueryThreads = 128;

struct Work {
  kernels::AttentionInputs in;
  View weights;   ///< [queries, longest]
  View d_scores;  ///< Like the weights. It and the next two are for the gradients only.
  ConstView d_out;
  ConstView out;

  [[nodiscard]] TROUPE_MATH bool is_additive() const { return in.scorer.data != nullptr; }

  template <class P>
  [[nodiscard]] TROUPE_MATH P hidden(Index query, Index key, Index col) const {
    return hyperbolic_tangent(load<P>(in.queries, query, col) + load<P>(in.keys, key, col));
  }

  /// The slope of an additive score by the query, which is also that by the key.
  template <class P>
  [[nodiscard]] TROUPE_MATH P additive_slope(P hidden, Index col) const {
    return load<P>(in.scorer, 0, col) * (P(1) - hidden * hidden);
  }
};

/// The block's query. Its keys are rows `first` to `first + size` of the keys.
template <class P>
struct Query {
  using T = P::Element;

  TROUPE_MATH explicit Query(const Work& given)
      : work(given),
        row(blockIdx.x),
        first(given.in.offsets[given.in.owner_of(row)]),
        size(given.in.offsets[given.in.owner_of(row) + 1] - first) {}

  [[nodiscard]] TROUPE_MATH T& weight(Index key) const {
    return element<T>(work.weights, row, key);
  }
  [[nodiscard]] TROUPE_MATH T& d_score(Index key) const {
    return element<T>(work.d_scores, row, key);
  }

  /// For each key, one thread calls take(key, the sum of term(key, col) over the columns).
  template <class Term, class Take>
  TROUPE_MATH void sum_for_each_key(Index cols, const Term& term, const Take& take) const {
    const Index lane = threadIdx.x % kWarp;
    for (Index key = threadIdx.x / kWarp; key < size; key += kQueryThreads / kWarp) {
      P total(0);
      for (Index col = lane * P::kLanes; col < cols; col += kWarp * P::kLanes) {
        total = total + term(key, col);
      }
      const T sum = warp_sum(total.sum());
      if (lane == 0) take(key, sum);
    }
    __syncthreads();
  }

  TROUPE_MATH void find_weights() const {
    const kernels::AttentionInputs& in = work.in;
    const auto term = [&](Index key, Index col) {
      return work.is_additive()
                 ? load<P>(in.scorer, 0, col) * work.hidden<P>(row, first + key, col)
                 : load<P>(in.queries, row, col) * load<P>(in.keys, first + key, col);
    };
    sum_for_each_key(in.keys.cols, term, [&](Index key, T score) { weight(key) = score; });

    using Single = Pack<T, 1>;
    T largest = lowest<T>();
    for_team_packs<Single>(size, [&](Index key) { largest = larger(largest, weight(key)); });
    largest = team_max(largest);
    T total = 0;
    for_team_packs<Single>(
        size, [&](Index key) { total += weight(key) = std::exp(weight(key) - largest); });
    total = team_sum(total);
    for_team_packs<Single>(size, [&](Index key) { weight(key) /= total; });
    __syncthreads();
  }

  TROUPE_MATH void find_score_gradients() const {
    find_weights();
    const auto term = [&](Index key, Index col) {
      return load<P>(work.d_out, row, col) *
             (load<P>(work.in.values, first + key, col) - load<P>(work.out, row, col));
    };
    sum_for_each_key(work.out.cols, term,
                     [&](Index key, T sum) { d_score(key) = weight(key) * sum; });
  }

  const Work& work;
  Index row;
  Index first;
  Index size;
};

template <class P>
__global__ void attention_kernel(Work work, View out) {
  const Query<P> query(work);
  query.find_weights();
  for_team_packs<P>(out.cols, [&](Index col) {
    P sum(0);
    for (Index key = 0; key < query.size; ++key) {
      sum = sum + P(query.weight(key)) * load<P>(work.in.values, query.first + key, col);
    }
    store(out, query.row, col, sum);
  });
}

/// With `d_queries` empty, it only fills in the scratch.
template <class P>
__global__ void query_gradient_kernel(Work work, View d_queries, View d_scorer) {
  const Query<P> query(work);
  query.find_score_gradients();
  for_team_packs<P>(d_queries.cols, [&](Index col) {
    P by_query(0);
    P by_scorer(0);
    for (Index key = 0; key < query.size; ++key) {
      const P d_score(query.d_score(key));
      if (work.is_additive()) {
        const P hidden = work.hidden<P>(query.row, query.first + key, col);
        by_query = by_query + d_score * work.additive_slope(hidden, col);
        by_scorer = by_scorer + d_score * hidden;
      } else {
        by_query = by_query + d_score * load<P>(work.in.keys, query.first + key, col);
      }
    }
    store(d_queries, query.row, col, by_query);
    if (d_scorer.data != nullptr) store(d_scorer, query.row, col, by_scorer);
  });
}

/// The queries, grouped by their owners as in TermGroups. Null if each sequence has one.
struct QueryGroups {
  const std::uint32_t* starts = nullptr;
  const std::uint32_t* queries = nullptr;
};

/// A thread owns a pack of one key and its value, and sums over their queries in order.
template <class P>
__global__ void memory_gradient_kernel(Work work, QueryGroups groups, View d_keys, View d_values) {
  using T = P::Element;
  const kernels::AttentionInputs& in = work.in;
  for_own_packs<P>(d_keys.rows, std::max(d_keys.cols, d_values.cols), [&](Index key, Index col) {
    const Index owner = segment_of(in.offsets, in.sequences, key);
    const Index position = key - in.offsets[owner];
    const bool one_each = in.owners == nullptr;
    const Index first = one_each ? owner : groups.starts[owner];
    const Index end = one_each ? owner + 1 : groups.starts[owner + 1];
    P by_key(0);
    P by_value(0);
    for (Index at = first; at < end; ++at) {
      const Index query = one_each ? at : groups.queries[at];
      if (col < d_keys.cols) {
        const P along = work.is_additive()
                            ? work.additive_slope(work.hidden<P>(query, key, col), col)
                            : load<P>(in.queries, query, col);
        by_key = by_key + P(element<T>(work.d_scores, query, position)) * along;
      }
      if (col < d_values.cols) {
        by_value = by_value +
                   P(element<T>(work.weights, query, position)) * load<P>(work.d_out, query, col);
      }
    }
    if (col < d_keys.cols) store(d_keys, key, col, by_key);
    if (col < d_values.cols) store(d_values, key, col, by_value);
  });
}

Grid query_grid(const kernels::AttentionInputs& in) {
  return {dim3(in.queries.rows), dim3(kQueryThreads)};
}

View take_weights(Scratch& scratch, const kernels::AttentionInputs& in) {
  if (in.longest * in.sequences < in.keys.rows) {
    throw Error("attention was told that no sequence has more than {} keys", in.longest);
  }
  return scratch.take(in.queries.dtype, in.queries.rows, in.longest);
}

template <class Body>
void with_pack_for(const Work& work, View first_output, View second_output, const Body& body) {
  const kernels::AttentionInputs& in = work.in;
  with_pack({in.queries, in.keys, in.values, in.scorer, work.d_out, work.out, first_output,
             second_output},
            body);
}

void attention(CudaStream& stream, const kernels::Attention& args) {
  Scratch scratch(stream);
  const Work work{args.in, take_weights(scratch, args.in)};
  with_pack_for(work, args.out, {}, [&]<class P>(P /*pack*/) {
    launch(stream, attention_kernel<P>, query_grid(args.in), work, args.out);
  });
}

template <class Args>
Work gradient_work(Scratch& scratch, const Args& args) {
  return {args.in, take_weights(scratch, args.in), take_weights(scratch, args.in), args.d_out,
          args.out};
}

void query_gradient(CudaStream& stream, const kernels::AttentionQueryGradient& args) {
  Scratch scratch(stream);
  const Work work = gradient_work(scratch, args);
  with_pack_for(work, args.d_queries, args.d_scorer, [&]<class P>(P /*pack*/) {
    launch(stream, query_gradient_kernel<P>, query_grid(args.in), work, args.d_queries,
           args.d_scorer);
  });
}

void memory_gradient(CudaStream& stream, const kernels::AttentionMemoryGradient& args) {
  const kernels::AttentionInputs& in = args.in;
  Scratch scratch(stream);
  const Work work = gradient_work(scratch, args);
  QueryGroups queries;
  if (in.owners != nullptr) {
    TermGroups groups;
    groups.fill(args.owners, {}, in.sequences, /*has_all_rows=*/true);
    queries = {stream.stage_own<std::uint32_t>(groups.starts),
               stream.stage_own<std::uint32_t>(groups.sources)};
  }
  with_pack_for(work, args.d_keys, args.d_values, [&]<class P>(P /*pack*/) {
    launch(stream, query_gradient_kernel<P>, query_grid(in), work, View(), View());
    launch(stream, memory_gradient_kernel<P>,
           pack_grid<P>(in.keys.rows, std::max(in.keys.cols, in.values.cols)), work, queries,
           args.d_keys, args.d_values);
  });
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add(attention);
  table.add(query_gradient);
  table.add(memory_gradient);
}

}  // namespace troupe::cuda
