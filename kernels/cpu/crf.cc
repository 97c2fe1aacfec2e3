// A step of either sweep is a product of a vector with the exponentials of the transitions, so it
// takes two exponentials for each tag rather than one for each pair. Only a state whose sum is so
// faint that it may have lost terms to underflow is worked out pair by pair.

#include "kernels/crf.h"

#include <vector>

#include "core/base/activity.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/crf.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

using kernels::Crf;
using kernels::CrfStep;
using kernels::CrfSums;
using kernels::kRuledOut;

/// A matrix whose rows are padded to whole packs.
template <class T>
class Padded {
 public:
  Padded(Index rows, Index cols, double fill = 0)
      : rows_(rows),
        cols_(cols),
        stride_(round_up(cols, Pack<T>::kLanes)),
        values_(rows * stride_, static_cast<T>(fill)) {}

  T* operator[](Index row) { return values_.data() + row * stride_; }
  const T* operator[](Index row) const { return values_.data() + row * stride_; }

  View view(DType dtype) {
    return {reinterpret_cast<std::byte*>(values_.data()), dtype, rows_, cols_, stride_};
  }

 private:
  Index rows_;
  Index cols_;
  Index stride_;
  std::vector<T> values_;
};

/// The transitions, in the forms that the sweeps read.
template <class T>
class Chain {
 public:
  explicit Chain(const Crf& given)
      : crf(given),
        tags(given.edge()),
        states(tags + 1),
        width(round_up(states, Pack<T>::kLanes)),
        into_(states, states, kRuledOut),
        peaks_(1, states),
        factors_(states, states),
        factors_into_(states, states) {
    for (Index from = 0; from < states; ++from) {
      const T* row = crf.transitions.row<T>(from);
      for (Index to = 0; to < states; ++to) into_[to][from] = kernels::at_least_ruled_out(row[to]);
      const T peak = kernels::at_least_ruled_out(*std::max_element(row, row + tags));
      peaks_[0][from] = peak;
      for (Index to = 0; to < tags; ++to) {
        factors_into_[to][from] = factors_[from][to] = std::exp(score(from, to) - peak);
      }
    }
  }

  [[nodiscard]] T score(Index from, Index to) const { return into_[to][from]; }
  /// The exponential of a score, over that of the highest from its state.
  [[nodiscard]] T factor(Index from, Index to) const { return factors_[from][to]; }
  [[nodiscard]] bool is_faint(Index from, const T* totals) const {
    return totals[from] - peaks_[0][from] < kFaint;
  }
  [[nodiscard]] T chance(Index from, Index to, const T* outlook, const T* totals) const {
    return std::exp(score(from, to) + outlook[to] - totals[from]);
  }

  /// With kIsBest, the sums are maxima.
  template <bool kIsBest>
  void sweep_back(Index sequence, const CrfSums<View>& sums) const {
    Padded<T> room(2, states, kRuledOut);
    T* after = room[0];
    T* outlook = room[1];
    std::copy_n(into_[tags], tags, after);
    for (Index row = crf.offsets[sequence + 1] - 1; row >= crf.offsets[sequence]; --row) {
      note_progress();
      const T* scores = crf.scores.row<T>(row);
      T* kept = sums.outlook.row<T>(row);
      for (Index tag = 0; tag < tags; ++tag) {
        outlook[tag] = kernels::at_least_ruled_out(scores[tag] + after[tag]);
      }
      const T best = *std::max_element(outlook, outlook + tags);
      for (Index tag = 0; tag < tags; ++tag) kept[tag] = outlook[tag] -= best;
      kIsBest ? find_best_totals(outlook, after) : find_totals(kept, outlook, after);
      std::copy_n(after, states, sums.totals.row<T>(row));
    }
  }

  /// Passes the `mass` on each state before a row along the chain, to the row's tags. For all but
  /// faint states, the mass on a pair is `shares[from] * factor(from, to) * weights[to]`.
  void pass_on(const T* mass, const T* outlook, const T* totals, T* shares, T* weights,
               T* out) const {
    for_packs<T>(states, [&](Index col, Index count) HWY_ATTR {
      const Pack<T> height = Pack<T>::load(totals + col, count) - Pack<T>::load(peaks_[0] + col);
      select(height < Pack<T>(kFaint), Pack<T>(), Pack<T>::load(mass + col) * exp(-height))
          .store(shares + col);
    });
    for_packs<T>(tags, [&](Index col, Index count) HWY_ATTR {
      const Pack<T> weight = exp(Pack<T>::load(outlook + col, count));
      weight.store(weights + col);
      (weight * weighted_rows(factors_, shares, states, col)).store(out + col, count);
    });
    for (Index from = 0; from < states; ++from) {
      if (mass[from] == 0 || !is_faint(from, totals)) continue;
      for (Index to = 0; to < tags; ++to) out[to] += mass[from] * chance(from, to, outlook, totals);
    }
  }

  /// Whether the step has a loss.
  [[nodiscard]] bool counts(const CrfStep& step, const T* outlook) const {
    return step.is_known && !kernels::is_ruled_out(score(step.from, step.to) + outlook[step.to]);
  }

  const Crf& crf;
  Index tags;
  Index states;
  Index width;  ///< Of a padded row of states.

 private:
  /// Terms under exp(-87) are lost in float32, which a sum above exp(-40) does not notice.
  static constexpr T kFaint = -40;

  /// One pack of the sum of weights[row] * matrix[row].
  HWY_INLINE static Pack<T> weighted_rows(const Padded<T>& matrix, const T* weights, Index rows,
                                          Index col) {
    const auto term = [&](Index row) HWY_ATTR {
      return Pack<T>(weights[row]) * Pack<T>::load(matrix[row] + col);
    };
    // Two sums, so that an addition does not wait for the one before.
    Pack<T> even;
    Pack<T> odd = rows % 2 == 1 ? term(rows - 1) : Pack<T>();
    for (Index row = 0; row + 1 < rows; row += 2) {
      even = even + term(row);
      odd = odd + term(row + 1);
    }
    return even + odd;
  }

  /// `room` is a padded copy of the outlook, and is spoilt.
  void find_totals(const T* outlook, T* room, T* totals) const {
    for (Index col = 0; col < tags; col += Pack<T>::kLanes) {
      exp(Pack<T>::load(room + col)).store(room + col);
    }
    for (Index col = 0; col < width; col += Pack<T>::kLanes) {
      (log(weighted_rows(factors_into_, room, tags, col)) + Pack<T>::load(peaks_[0] + col))
          .store(totals + col);
    }
    for (Index from = 0; from < states; ++from) {
      if (!is_faint(from, totals)) continue;
      for (Index to = 0; to < tags; ++to) room[to] = score(from, to) + outlook[to];
      const T best = *std::max_element(room, room + tags);
      T sum = 0;
      for (Index to = 0; to < tags; ++to) sum += std::exp(room[to] - best);
      totals[from] = best + std::log(sum);
    }
  }

  void find_best_totals(const T* outlook, T* totals) const {
    for (Index col = 0; col < width; col += Pack<T>::kLanes) {
      Pack<T> best = Pack<T>::load(into_[0] + col) + Pack<T>(outlook[0]);
      for (Index to = 1; to < tags; ++to) {
        best = max(best, Pack<T>::load(into_[to] + col) + Pack<T>(outlook[to]));
      }
      best.store(totals + col);
    }
  }

  Padded<T> into_;  ///< The transitions, transposed.
  Padded<T> peaks_;
  Padded<T> factors_;
  Padded<T> factors_into_;
};

/// Calls body(sequence, its first row, its end) on the stream's threads.
template <class Body>
void for_sequences(CpuStream& stream, const Crf& crf, const Body& body) {
  const Index cost = crf.scores.rows * crf.edge() * crf.edge() / std::max<Index>(crf.sequences, 1);
  stream.pool().for_ranges(crf.sequences, cost, [&](Index begin, Index end) HWY_ATTR {
    for (Index at = begin; at < end; ++at) body(at, crf.offsets[at], crf.offsets[at + 1]);
  });
}

/// For a kernel that does not keep its sums.
template <class T>
struct OwnSums {
  explicit OwnSums(ConstView scores)
      : outlook(scores.rows, scores.cols),
        totals(scores.rows, scores.cols + 1),
        views{outlook.view(scores.dtype), totals.view(scores.dtype)} {}

  Padded<T> outlook;
  Padded<T> totals;
  CrfSums<View> views;
};

template <class T>
void find_loss(CpuStream& stream, const kernels::CrfLoss& args) {
  const Chain<T> chain(args.crf);
  for_sequences(stream, args.crf, [&](Index sequence, Index first, Index end) HWY_ATTR {
    chain.template sweep_back<false>(sequence, args.sums);
    for (Index row = first; row < end; ++row) {
      const CrfStep step(args.crf, args.tags, row, row == first);
      const T* outlook = args.sums.outlook.row<T>(row);
      T& loss = *args.loss.row<T>(row) = 0;
      if (!chain.counts(step, outlook)) continue;
      loss = args.sums.totals.row<T>(row)[step.from] -
             (chain.score(step.from, step.to) + outlook[step.to]);
    }
  });
}

/// The gradient of a row's loss enters the chain at the right state before the row, and leaves it
/// at the row's right tag. What is then on each tag is the gradient by its score.
template <class T>
class Gradient {
 public:
  explicit Gradient(const kernels::CrfGradient& args)
      : args_(args),
        chain_(args.crf),
        shares_(args.d_scores.rows, chain_.states),
        weights_(args.d_scores.rows, chain_.tags) {}

  void run(CpuStream& stream) {
    for_sequences(stream, args_.crf, [&](Index /*sequence*/, Index first, Index end) HWY_ATTR {
      follow(first, end, [&](const Row& row) HWY_ATTR { find_by_scores(row); });
    });
    const View out = args_.d_transitions;
    stream.launch(kernels::fill(out, 0));
    stream.launch(kernels::MatMul{.a = shares_.view(out.dtype),
                                  .transpose_a = true,
                                  .b = weights_.view(out.dtype),
                                  .out = out.slice_cols(0, chain_.tags)});
    // One thread adds the rest, in order.
    stream.pool().for_ranges(
        1, 0, [&](Index /*begin*/, Index /*end*/) HWY_ATTR { finish_by_transitions(); });
  }

 private:
  struct Row {
    Index number = 0;
    CrfStep step;
    const T* outlook = nullptr;
    const T* totals = nullptr;
    T d_loss = 0;             ///< 0 if the step has no loss.
    const T* mass = nullptr;  ///< On the states before it.
  };

  /// Each row's gradient by its scores must be there once it has been visited.
  template <class Visit>
  void follow(Index first, Index end, const Visit& visit) const {
    std::vector<T> mass(chain_.width);
    for (Index number = first; number < end; ++number) {
      note_progress();
      Row row{.number = number,
              .step = {args_.crf, args_.tags, number, number == first},
              .outlook = args_.sums.outlook.template row<T>(number),
              .totals = args_.sums.totals.template row<T>(number),
              .mass = mass.data()};
      if (chain_.counts(row.step, row.outlook)) {
        mass[row.step.from] += row.d_loss = *args_.d_loss.template row<T>(number);
      }
      visit(row);
      std::copy_n(by_scores(number), chain_.tags, mass.begin());
      mass[chain_.tags] = 0;
    }
  }

  void find_by_scores(const Row& row) {
    T* out = by_scores(row.number);
    chain_.pass_on(row.mass, row.outlook, row.totals, shares_[row.number], weights_[row.number],
                   out);
    if (row.d_loss != 0) out[row.step.to] -= row.d_loss;
  }

  void finish_by_transitions() const {
    const Index tags = chain_.tags;
    for (Index from = 0; from < chain_.states; ++from) {
      for (Index to = 0; to < tags; ++to) by_transition(from, to) *= chain_.factor(from, to);
    }
    for (Index sequence = 0; sequence < args_.crf.sequences; ++sequence) {
      const Index first = args_.crf.offsets[sequence];
      const Index end = args_.crf.offsets[sequence + 1];
      follow(first, end, [&](const Row& row) HWY_ATTR { add_single_pairs(row); });
      for (Index tag = 0; first < end && tag < tags; ++tag) {
        by_transition(tag, tags) += by_scores(end - 1)[tag];
      }
    }
  }

  /// Those that the product leaves out.
  void add_single_pairs(const Row& row) const {
    if (row.d_loss != 0) by_transition(row.step.from, row.step.to) -= row.d_loss;
    for (Index from = 0; from < chain_.states; ++from) {
      if (row.mass[from] == 0 || !chain_.is_faint(from, row.totals)) continue;
      for (Index to = 0; to < chain_.tags; ++to) {
        by_transition(from, to) +=
            row.mass[from] * chain_.chance(from, to, row.outlook, row.totals);
      }
    }
  }

  [[nodiscard]] T* by_scores(Index row) const { return args_.d_scores.template row<T>(row); }
  [[nodiscard]] T& by_transition(Index from, Index to) const {
    return args_.d_transitions.template row<T>(from)[to];
  }

  const kernels::CrfGradient& args_;
  Chain<T> chain_;
  Padded<T> shares_;  ///< For each row, as are the weights. See Chain::pass_on.
  Padded<T> weights_;
};

template <class T>
void find_marginals(CpuStream& stream, const kernels::CrfMarginals& args) {
  const Chain<T> chain(args.crf);
  OwnSums<T> sums(args.crf.scores);
  for_sequences(stream, args.crf, [&](Index sequence, Index first, Index end) HWY_ATTR {
    chain.template sweep_back<false>(sequence, sums.views);
    Padded<T> room(3, chain.states);
    T* mass = room[0];
    mass[chain.tags] = 1;
    for (Index row = first; row < end; ++row) {
      T* out = args.out.row<T>(row);
      chain.pass_on(mass, sums.outlook[row], sums.totals[row], room[1], room[2], out);
      // Or the rounding of a long sequence would add up.
      scale_row(out, chain.tags, 1 / sum_of(out, chain.tags), out);
      std::copy_n(out, chain.tags, mass);
      mass[chain.tags] = 0;
    }
  });
}

template <class T>
void find_best_paths(CpuStream& stream, const kernels::CrfViterbi& args) {
  const Chain<T> chain(args.crf);
  OwnSums<T> sums(args.crf.scores);
  for_sequences(stream, args.crf, [&](Index sequence, Index first, Index end) HWY_ATTR {
    chain.template sweep_back<true>(sequence, sums.views);
    Index from = chain.tags;
    for (Index row = first; row < end; ++row) {
      const auto worth = [&](Index to) { return chain.score(from, to) + sums.outlook[row][to]; };
      Index best = 0;
      for (Index to = 1; to < chain.tags; ++to) best = worth(to) > worth(best) ? to : best;
      *args.tags.row<Index>(row) = from = best;
    }
  });
}

void crf_loss(CpuStream& stream, const kernels::CrfLoss& args) {
  with_real_type(args.crf.scores.dtype, [&]<class T>() HWY_ATTR { find_loss<T>(stream, args); });
}

void crf_gradient(CpuStream& stream, const kernels::CrfGradient& args) {
  with_real_type(args.crf.scores.dtype, [&]<class T>() HWY_ATTR { Gradient<T>(args).run(stream); });
}

void crf_marginals(CpuStream& stream, const kernels::CrfMarginals& args) {
  with_real_type(args.crf.scores.dtype,
                 [&]<class T>() HWY_ATTR { find_marginals<T>(stream, args); });
}

void crf_viterbi(CpuStream& stream, const kernels::CrfViterbi& args) {
  with_real_type(args.crf.scores.dtype,
                 [&]<class T>() HWY_ATTR { find_best_paths<T>(stream, args); });
}

void add_kernels(KernelTable& table) {
  table.add(crf_loss);
  table.add(crf_gradient);
  table.add(crf_marginals);
  table.add(crf_viterbi);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_crf_kernels)
