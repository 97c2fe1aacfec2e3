// The forward and backward sums of Graves et al. (2006), as logarithms, a pack of states at a time.
// Each frame's sums are shifted so that the highest is 0, which keeps float32 exact enough on long
// sequences.

#include "kernels/ctc.h"

#include <vector>

#include "core/base/activity.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ctc.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

using kernels::kRuledOut;

/// All the ways in which one sequence's frames can spell its labels.
template <class T>
class Alignments {
 public:
  Alignments(const kernels::CtcLoss& args, Index sequence)
      : states_(args, sequence),
        logits_(args.logits.slice_rows(args.offsets[sequence],
                                       args.offsets[sequence + 1] - args.offsets[sequence])),
        slopes_(args.slopes.slice_rows(args.offsets[sequence], logits_.rows)),
        width_(round_up(states_.size, Pack<T>::kLanes)),
        classes_(states_.size),
        skips_(width_ + kMargin, kNever),
        emitted_(width_, kNever),
        sums_(width_ + 2 * kMargin, kNever),
        arrived_(width_),
        forward_(logits_.rows * width_) {
    for (Index state = 0; state < states_.size; ++state) {
      classes_[state] = states_.class_of(state);
      if (states_.may_skip_to(state)) skips_[state] = 0;
    }
  }

  /// Returns the loss, and writes its gradient.
  T run() {
    if (logits_.rows == 0) return 0;
    const double log_likelihood = sweep_forward();
    if (!kernels::is_ruled_out(log_likelihood)) {
      sweep_back();
      return static_cast<T>(-log_likelihood);
    }
    for (Index frame = 0; frame < slopes_.rows; ++frame) {
      std::fill_n(slopes_.template row<T>(frame), slopes_.cols, T{0});
    }
    return 0;
  }

 private:
  static constexpr Index kMargin = 2;  ///< A path moves by at most so many states.
  static constexpr T kNever = kRuledOut;

  /// Leaves each frame's log-probabilities in its slopes.
  double sweep_forward() {
    double shifts = 0;
    sums()[0] = 0;
    for (Index frame = 0; frame < logits_.rows; ++frame) {
      take_log_softmax(frame);
      arrive(-1, skips_.data());
      shifts += emit(frame);
      std::copy_n(sums(), width_, &forward_[frame * width_]);
    }
    const double last = sums()[states_.size - 1];
    const double before = sums()[states_.size - 2];
    return shifts + std::max(last, before) + std::log1p(std::exp(-std::abs(last - before)));
  }

  void sweep_back() {
    std::ranges::fill(sums_, kNever);
    sums()[states_.size - 1] = 0;
    for (Index frame = logits_.rows - 1; frame >= 0; --frame) {
      arrive(1, skips_.data() + kMargin);
      emit(frame);
      // The share of the paths that are in each state at this frame.
      T* visits = &forward_[frame * width_];
      add_row(arrived_.data(), width_, visits);
      const T total = exponentiate(visits, states_.size, highest(visits, states_.size), visits);
      T* slopes = slopes_.template row<T>(frame);
      exponentiate(slopes, slopes_.cols, 0, slopes);
      T blanks = 0;
      for (Index state = 0; state < states_.size; state += 2) blanks += visits[state];
      slopes[states_.blank] -= blanks / total;
      for (Index state = 1; state < states_.size; state += 2) {
        slopes[classes_[state]] -= visits[state] / total;
      }
    }
  }

  /// Sums the paths that reach each state from itself, and from the two that lie `side` of it.
  void arrive(Index side, const T* skips) {
    note_progress();
    for (Index state = 0; state < width_; state += Pack<T>::kLanes) {
      const Pack<T> same = Pack<T>::load(sums() + state);
      const Pack<T> next = Pack<T>::load(sums() + state + side);
      const Pack<T> far = Pack<T>::load(sums() + state + 2 * side) + Pack<T>::load(skips + state);
      const Pack<T> best = max(max(same, next), far);
      (best + log(exp(same - best) + exp(next - best) + exp(far - best))).store(&arrived_[state]);
    }
  }

  /// Adds the frame's log-probabilities to the paths that have arrived. Returns the shift.
  T emit(Index frame) {
    const T* chances = slopes_.template row<T>(frame);
    for (Index state = 0; state < states_.size; ++state) {
      if (classes_[state] >= 0) emitted_[state] = chances[classes_[state]];
    }
    add_row_to(arrived_.data(), emitted_.data(), sums());
    const T shift = highest(sums(), width_);
    for (Index state = 0; state < width_; state += Pack<T>::kLanes) {
      max(Pack<T>::load(sums() + state) - Pack<T>(shift), Pack<T>(kNever)).store(sums() + state);
    }
    return shift;
  }

  void take_log_softmax(Index frame) {
    const T* logits = logits_.template row<T>(frame);
    T* out = slopes_.template row<T>(frame);
    const Pack<T> best(highest(logits, logits_.cols));
    const Pack<T> rest(std::log(exponentiate(logits, logits_.cols, best.max(), out)));
    for_packs<T>(logits_.cols, [&](Index col, Index count) HWY_ATTR {
      max(Pack<T>::load(logits + col, count) - best - rest, Pack<T>(kNever))
          .store(out + col, count);
    });
  }

  void add_row_to(const T* a, const T* b, T* out) const {
    std::copy_n(a, width_, out);
    add_row(b, width_, out);
  }

  static T highest(const T* values, Index size) {
    Pack<T> best(kNever);
    for_packs<T>(size, [&](Index col, Index count) HWY_ATTR {
      best = max(best, Pack<T>::load(values + col, count, kNever));
    });
    return best.max();
  }

  /// out = exp(values - shift). Returns their sum.
  static T exponentiate(const T* values, Index size, T shift, T* out) {
    for_packs<T>(size, [&](Index col, Index count) HWY_ATTR {
      exp(Pack<T>::load(values + col, count) - Pack<T>(shift)).store(out + col, count);
    });
    return sum_of(out, size);
  }

  T* sums() { return sums_.data() + kMargin; }

  kernels::CtcStates states_;
  ConstView logits_;
  View slopes_;
  Index width_;  ///< The states, padded to whole packs.
  std::vector<Index> classes_;
  std::vector<T> skips_;  ///< The score of reaching each state from the one two before it.
  std::vector<T> emitted_;
  std::vector<T> sums_;  ///< Of the latest frame, between margins that no path is in.
  std::vector<T> arrived_;
  std::vector<T> forward_;  ///< [frames, width]
};

void ctc_loss(CpuStream& stream, const kernels::CtcLoss& args) {
  const Index cost = args.logits.rows * (args.logits.cols + 16 * args.most_labels) /
                     std::max<Index>(args.loss.rows, 1);
  for_rows(stream, args.logits.dtype, args.loss.rows, cost, [&]<class T>(Index sequence) HWY_ATTR {
    *args.loss.row<T>(sequence) = Alignments<T>(args, sequence).run();
  });
}

void add_kernels(KernelTable& table) { table.add(ctc_loss); }

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_ctc_kernels)
