// A block takes one sequence through a whole sweep, with one barrier for each row. Its threads form
// groups of eight. A group takes one state at a time, and shares out the states on the other side
// of the step, so that a step of a few dozen tags is three exponentials deep.

#include "kernels/crf.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

using kernels::Crf;
using kernels::CrfStep;
using kernels::CrfSums;

constexpr int kGroup = 8;

/// The sum of term(0) to term(count - 1), for all threads of a group.
template <class T, class Term>
TROUPE_MATH T group_sum(int count, const Term& term) {
  T sum = 0;
  for (int at = threadIdx.x % kGroup; at < count; at += kGroup) sum += term(at);
  return warp_reduce<kGroup>(sum, [](T a, T b) { return a + b; });
}

template <class T, class Term>
TROUPE_MATH T group_max(int count, const Term& term) {
  T best = lowest<T>();
  for (int at = threadIdx.x % kGroup; at < count; at += kGroup) best = larger(best, term(at));
  return warp_reduce<kGroup>(best, [](T a, T b) { return larger(a, b); });
}

/// Has a group work out each value_of(state), and one thread take(state, value). A group without a
/// state repeats the last, since a whole warp must shuffle.
template <class ValueOf, class Take>
TROUPE_MATH void for_each_state(int count, const ValueOf& value_of, const Take& take) {
  for (int first = 0; first < count; first += blockDim.x / kGroup) {
    const int state = first + threadIdx.x / kGroup;
    const auto value = value_of(std::min(state, count - 1));
    if (state < count && threadIdx.x % kGroup == 0) take(state, value);
  }
}

/// The Markov chain that the first sweep makes of a CRF.
template <class T, class Matrix>
struct Chain {
  [[nodiscard]] TROUPE_MATH int tags() const { return static_cast<int>(crf.edge()); }
  [[nodiscard]] TROUPE_MATH Index first_row() const { return crf.offsets[blockIdx.x]; }
  [[nodiscard]] TROUPE_MATH Index end_row() const { return crf.offsets[blockIdx.x + 1]; }

  [[nodiscard]] TROUPE_MATH T score(Index from, Index to) const {
    return kernels::at_least_ruled_out(element<T>(crf.transitions, from, to));
  }
  [[nodiscard]] TROUPE_MATH T worth(Index row, Index from, Index to) const {
    return score(from, to) + element<T>(sums.outlook, row, to);
  }
  [[nodiscard]] TROUPE_MATH T log_chance(Index row, Index from, Index to) const {
    return worth(row, from, to) - element<T>(sums.totals, row, from);
  }
  /// Whether the step has a loss.
  [[nodiscard]] TROUPE_MATH bool counts(Index row, const CrfStep& step) const {
    return step.is_known && !kernels::is_ruled_out(worth(row, step.from, step.to));
  }

  /// Over the block's sequence. With kIsBest, the sums are maxima.
  template <bool kIsBest>
  TROUPE_MATH void sweep_back() const {
    const Index first = first_row();
    const Index last = end_row() - 1;
    for (Index row = last; row >= first; --row) {
      const auto unshifted = [&](int tag) {
        const T after = row == last ? score(tag, tags()) : element<T>(sums.totals, row + 1, tag);
        return kernels::at_least_ruled_out(element<T>(crf.scores, row, tag) + after);
      };
      const T shift = group_max<T>(tags(), unshifted);
      const auto total_of = [&](int from) {
        const auto term = [&](int to) { return score(from, to) + (unshifted(to) - shift); };
        const T best = group_max<T>(tags(), term);
        if constexpr (kIsBest) return best;
        return best +
               std::log(group_sum<T>(tags(), [&](int to) { return std::exp(term(to) - best); }));
      };
      for_each_state(tags() + 1, total_of, [&](int state, T total) {
        element<T>(sums.totals, row, state) = total;
        if (state < tags()) element<T>(sums.outlook, row, state) = unshifted(state) - shift;
      });
      __syncthreads();
    }
  }

  /// Passes mass(state) on each state before a row along the chain, and calls take(tag, its mass).
  template <class Mass, class Take>
  TROUPE_MATH void pass_on(Index row, const Mass& mass, const Take& take) const {
    const auto mass_on = [&](int to) {
      return group_sum<T>(
          tags() + 1, [&](int from) { return mass(from) * std::exp(log_chance(row, from, to)); });
    };
    for_each_state(tags(), mass_on, take);
    __syncthreads();
  }

  Crf crf;
  CrfSums<Matrix> sums;
};

template <class T>
__global__ void crf_loss_kernel(Chain<T, View> chain, const Index* tags, View loss) {
  chain.template sweep_back<false>();
  const Index first = chain.first_row();
  for (Index row = first + threadIdx.x; row < chain.end_row(); row += blockDim.x) {
    const CrfStep step(chain.crf, tags, row, row == first);
    element<T>(loss, row) =
        chain.counts(row, step) ? -chain.log_chance(row, step.from, step.to) : 0;
  }
}

/// What the gradient by the scores leaves for that by the transitions.
struct Flow {
  ConstView d_loss;
  View d_scores;
  View mass;               ///< [rows, tags + 1], on the states before each row.
  Index* pairs = nullptr;  ///< [rows]: the right step's cell in the transitions, or -1.
};

/// The gradient of a row's loss enters the chain at the right state before the row, and leaves it
/// at the row's right tag. What is then on each tag is the gradient by its score.
template <class T>
__global__ void crf_score_gradient_kernel(Chain<T, ConstView> chain, const Index* tags, Flow flow) {
  const Index first = chain.first_row();
  const Index end = chain.end_row();
  const int states = chain.tags() + 1;
  for (Index row = first; row < end; ++row) {
    const CrfStep step(chain.crf, tags, row, row == first);
    const bool counts = chain.counts(row, step);
    const T d_loss = counts ? element<T>(flow.d_loss, row) : 0;
    const auto mass = [&](int from) {
      const T carried =
          row > first && from < chain.tags() ? element<T>(flow.d_scores, row - 1, from) : 0;
      return from == step.from ? carried + d_loss : carried;
    };
    for (int from = threadIdx.x; from < states; from += blockDim.x) {
      element<T>(flow.mass, row, from) = mass(from);
    }
    if (threadIdx.x == 0) flow.pairs[row] = counts ? step.from * states + step.to : -1;
    chain.pass_on(row, mass, [&](int tag, T own) {
      element<T>(flow.d_scores, row, tag) = tag == step.to ? own - d_loss : own;
    });
  }
}

/// A block takes eight neighbouring cells, and its groups share out the rows.
template <class T>
__global__ void crf_transition_gradient_kernel(Chain<T, ConstView> chain, Flow flow, View out) {
  constexpr int kSlices = kBlock / kGroup;
  const Crf& crf = chain.crf;
  const Index from = blockIdx.x;
  const Index to = Index{blockIdx.y} * kGroup + threadIdx.x % kGroup;
  const Index slice = threadIdx.x / kGroup;
  T sum = 0;
  for (Index row = slice; to < crf.edge() && row < crf.scores.rows; row += kSlices) {
    sum += element<T>(flow.mass, row, from) * std::exp(chain.log_chance(row, from, to));
    if (flow.pairs[row] == from * out.cols + to) sum -= element<T>(flow.d_loss, row);
  }
  for (Index at = slice; to == crf.edge() && from < to && at < crf.sequences; at += kSlices) {
    const Index end = crf.offsets[at + 1];
    if (end > crf.offsets[at]) sum += element<T>(flow.d_scores, end - 1, from);
  }
  __shared__ T of_threads[kBlock];  // NOLINT(modernize-avoid-c-arrays)
  of_threads[threadIdx.x] = sum;
  __syncthreads();
  if (slice > 0 || to >= out.cols) return;
  for (int other = 1; other < kSlices; ++other) sum += of_threads[other * kGroup + threadIdx.x];
  element<T>(out, from, to) = sum;
}

template <class T>
__global__ void crf_marginals_kernel(Chain<T, View> chain, View out) {
  chain.template sweep_back<false>();
  const Index first = chain.first_row();
  const int tags = chain.tags();
  for (Index row = first; row < chain.end_row(); ++row) {
    const auto before = [&](int from) {
      if (row == first) return static_cast<T>(from == tags ? 1 : 0);
      return from < tags ? element<T>(out, row - 1, from) : T{0};
    };
    // Or the rounding of a long sequence would add up.
    const T total = group_sum<T>(tags + 1, before);
    chain.pass_on(row, before, [&](int tag, T own) { element<T>(out, row, tag) = own / total; });
  }
}

template <class T>
__global__ void crf_viterbi_kernel(Chain<T, View> chain, View tags) {
  chain.template sweep_back<true>();
  if (threadIdx.x >= kWarp) return;
  int from = chain.tags();
  for (Index row = chain.first_row(); row < chain.end_row(); ++row) {
    const T best = element<T>(chain.sums.totals, row, from);
    int own = chain.tags() - 1;
    for (int to = threadIdx.x; to < own; to += kWarp) {
      if (!(chain.worth(row, from, to) < best)) own = to;
    }
    from = warp_reduce(own, [](int a, int b) { return std::min(a, b); });
    if (threadIdx.x == 0) element<Index>(tags, row) = from;
  }
}

Grid sequence_grid(const Crf& crf) {
  const Index threads = std::min<Index>(round_up((crf.edge() + 1) * kGroup, kWarp), kBlock);
  return {dim3(crf.sequences), dim3(threads)};
}

CrfSums<View> take_sums(Scratch& scratch, ConstView scores) {
  return {scratch.take(scores.dtype, scores.rows, scores.cols),
          scratch.take(scores.dtype, scores.rows, scores.cols + 1)};
}

void crf_loss(CudaStream& stream, const kernels::CrfLoss& args) {
  with_real_type(args.crf.scores.dtype, [&]<class T>() {
    launch(stream, crf_loss_kernel<T>, sequence_grid(args.crf), {args.crf, args.sums}, args.tags,
           args.loss);
  });
}

void crf_gradient(CudaStream& stream, const kernels::CrfGradient& args) {
  const ConstView scores = args.crf.scores;
  const Index states = scores.cols + 1;
  Scratch scratch(stream);
  const Flow flow{args.d_loss, args.d_scores, scratch.take(scores.dtype, scores.rows, states),
                  scratch.take<Index>(scores.rows)};
  with_real_type(scores.dtype, [&]<class T>() {
    const Chain<T, ConstView> chain{args.crf, args.sums};
    launch(stream, crf_score_gradient_kernel<T>, sequence_grid(args.crf), chain, args.tags, flow);
    launch(stream, crf_transition_gradient_kernel<T>,
           {dim3(states, ceil_div(states, kGroup)), dim3(kBlock)}, chain, flow, args.d_transitions);
  });
}

void crf_marginals(CudaStream& stream, const kernels::CrfMarginals& args) {
  Scratch scratch(stream);
  const CrfSums<View> sums = take_sums(scratch, args.crf.scores);
  with_real_type(args.crf.scores.dtype, [&]<class T>() {
    launch(stream, crf_marginals_kernel<T>, sequence_grid(args.crf), {args.crf, sums}, args.out);
  });
}

void crf_viterbi(CudaStream& stream, const kernels::CrfViterbi& args) {
  Scratch scratch(stream);
  const CrfSums<View> sums = take_sums(scratch, args.crf.scores);
  with_real_type(args.crf.scores.dtype, [&]<class T>() {
    launch(stream, crf_viterbi_kernel<T>, sequence_grid(args.crf), {args.crf, sums}, args.tags);
  });
}

}  // namespace

void add_crf_kernels(KernelTable& table) {
  table.add(crf_loss);
  table.add(crf_gradient);
  table.add(crf_marginals);
  table.add(crf_viterbi);
}

}  // namespace troupe::cuda
