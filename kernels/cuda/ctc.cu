// Three launches at any length. The first leaves each frame's log-probabilities in its slopes. In
// the second, one block takes a sequence forward while another takes it backward. The third has a
// block for each frame, and turns both sums into the gradient.

#include "kernels/ctc.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

using kernels::CtcLoss;
using kernels::CtcStates;

/// Each row of both sums is a logarithm with a shift of its own, and includes its frame.
struct CtcSums {
  View forward;  ///< [frames, the most states], as is the next.
  View backward;
  double* log_likelihoods = nullptr;  ///< [sequences]
  /// [sequences, most_labels]: how far it is to the next equal label, or to the end. It is negative
  /// unless the label is the first of its class.
  int* gaps = nullptr;
  Index* owners = nullptr;  ///< [frames]
};

template <class T>
TROUPE_MATH T never() {
  return static_cast<T>(kernels::kRuledOut);
}

template <class T>
TROUPE_MATH T log_sum_exp(T a, T b, T c) {
  const T best = larger(larger(a, b), c);
  return best + std::log(std::exp(a - best) + std::exp(b - best) + std::exp(c - best));
}

template <class T>
TROUPE_MATH T emitted(const CtcLoss& args, const CtcStates& states, Index frame, Index state) {
  const Index own = states.class_of(state);
  return own < 0 ? never<T>() : element<T>(args.slopes, frame, own);
}

template <class T>
__global__ void ctc_log_softmax_kernel(ConstView logits, View out) {
  using Single = Pack<T, 1>;
  const Index row = own_row();
  if (row >= logits.rows) return;
  T best = never<T>();
  for_team_packs<Single>(logits.cols,
                         [&](Index col) { best = larger(best, element<T>(logits, row, col)); });
  best = team_max(best);
  T sum = 0;
  for_team_packs<Single>(logits.cols,
                         [&](Index col) { sum += std::exp(element<T>(logits, row, col) - best); });
  const T rest = std::log(team_sum(sum));
  for_team_packs<Single>(logits.cols, [&](Index col) {
    element<T>(out, row, col) =
        kernels::at_least_ruled_out(element<T>(logits, row, col) - best - rest);
  });
}

/// Lets one thread sum a class's states in order, without atomics.
TROUPE_MATH void link_equal_labels(const CtcStates& states, int* gaps) {
  const int count = static_cast<int>(states.size / 2);
  for (int at = threadIdx.x; at < count; at += blockDim.x) {
    int next = at + 1;
    while (next < count && states.labels[next] != states.labels[at]) ++next;
    int before = at - 1;
    while (before >= 0 && states.labels[before] != states.labels[at]) --before;
    gaps[at] = before < 0 ? next - at : at - next;
  }
}

template <class T>
__global__ void ctc_sweep_kernel(CtcLoss args, CtcSums sums) {
  const Index sequence = blockIdx.x;
  const bool is_forward = blockIdx.y == 0;
  const CtcStates states(args, sequence);
  if (!is_forward) link_equal_labels(states, sums.gaps + sequence * args.most_labels);
  const View out = is_forward ? sums.forward : sums.backward;
  const Index frames = args.offsets[sequence + 1] - args.offsets[sequence];
  const Index way = is_forward ? 1 : -1;
  const Index start = is_forward ? 0 : states.size - 1;
  Index frame = is_forward ? args.offsets[sequence] : args.offsets[sequence + 1] - 1;

  T shift = 0;
  double shifts = 0;
  Index done = 0;
  const auto before = [&](Index state) {
    if (state < 0 || state >= states.size) return never<T>();
    if (done == 0) return state == start ? T{0} : never<T>();
    return kernels::at_least_ruled_out(element<T>(out, frame - way, state) - shift);
  };
  const Index skipped_to = 1 - way;  // Going backward, a skip's rule is that of its other end.
  const auto arriving = [&](Index state) {
    const T skipping =
        states.may_skip_to(state + skipped_to) ? before(state - 2 * way) : never<T>();
    return log_sum_exp(before(state), before(state - way), skipping);
  };
  for (; done < frames; ++done, frame += way) {
    T best = never<T>();
    for (Index state = threadIdx.x; state < states.size; state += blockDim.x) {
      const T sum = emitted<T>(args, states, frame, state) + arriving(state);
      best = larger(best, element<T>(out, frame, state) = sum);
    }
    if (is_forward && threadIdx.x == 0) sums.owners[frame] = sequence;
    shifts += shift = team_max(best);
    __syncthreads();
  }
  if (!is_forward || threadIdx.x > 0) return;
  const double total =
      shifts + log_sum_exp(before(states.size - 1), before(states.size - 2), never<T>());
  sums.log_likelihoods[sequence] = total;
  element<T>(args.loss, sequence) = kernels::is_ruled_out(total) ? 0 : static_cast<T>(0 - total);
}

template <class T>
__global__ void ctc_slopes_kernel(CtcLoss args, CtcSums sums) {
  using Single = Pack<T, 1>;
  const Index frame = blockIdx.x;
  const Index sequence = sums.owners[frame];
  const auto slope = [&](Index col) -> T& { return element<T>(args.slopes, frame, col); };
  if (kernels::is_ruled_out(sums.log_likelihoods[sequence])) {
    return for_team_packs<Single>(args.slopes.cols, [&](Index col) { slope(col) = 0; });
  }
  // The share of the paths that are in each state at this frame takes the forward sum's place.
  const CtcStates states(args, sequence);
  const auto visits = [&](Index state) -> T& { return element<T>(sums.forward, frame, state); };
  T best = never<T>();
  for_team_packs<Single>(states.size, [&](Index state) {
    visits(state) +=
        element<T>(sums.backward, frame, state) - emitted<T>(args, states, frame, state);
    best = larger(best, visits(state));
  });
  best = team_max(best);
  T total = 0;
  T blanks = 0;
  for_team_packs<Single>(states.size, [&](Index state) {
    total += visits(state) = std::exp(visits(state) - best);
    if (state % 2 == 0) blanks += visits(state);
  });
  total = team_sum(total);
  blanks = team_sum(blanks);
  __syncthreads();
  for_team_packs<Single>(args.slopes.cols, [&](Index col) {
    slope(col) = std::exp(slope(col)) - (col == states.blank ? blanks / total : 0);
  });
  __syncthreads();
  const int* gaps = sums.gaps + sequence * args.most_labels;
  for_team_packs<Single>(states.size / 2, [&](Index first) {
    if (gaps[first] < 0) return;
    T sum = 0;
    for (Index at = first; at < states.size / 2; at += std::abs(gaps[at])) {
      sum += visits(2 * at + 1);
    }
    slope(states.labels[first]) -= sum / total;
  });
}

void ctc_loss(CudaStream& stream, const CtcLoss& args) {
  const ConstView logits = args.logits;
  const Index sequences = args.loss.rows;
  const Index states = 2 * args.most_labels + 1;
  const auto threads = [](Index count) {
    return dim3(std::max<Index>(threads_for(count, kBlock), kWarp));
  };
  Scratch scratch(stream);
  const CtcSums sums{
      scratch.take(logits.dtype, logits.rows, states),
      scratch.take(logits.dtype, logits.rows, states), scratch.take<double>(sequences),
      scratch.take<int>(sequences * args.most_labels), scratch.take<Index>(logits.rows)};
  with_real_type(logits.dtype, [&]<class T>() {
    launch(stream, ctc_log_softmax_kernel<T>, team_grid(logits.rows, logits.cols), logits,
           args.slopes);
    launch(stream, ctc_sweep_kernel<T>, {dim3(sequences, 2), threads(states)}, args, sums);
    launch(stream, ctc_slopes_kernel<T>,
           {dim3(logits.rows), threads(std::max(states, logits.cols) / 4)}, args, sums);
  });
}

}  // namespace

void add_ctc_kernels(KernelTable& table) { table.add(ctc_loss); }

}  // namespace troupe::cuda
