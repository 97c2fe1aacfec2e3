#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// The classes that one row should put its probability on.
class RowTargets {
 public:
  RowTargets(const kernels::Targets& targets, Index row)
      : targets_(targets),
        classes_(targets.offsets == nullptr
                     ? std::span(targets.classes + row, 1)
                     : std::span(targets.classes + targets.offsets[row],
                                 targets.classes + targets.offsets[row + 1])),
        known_(std::ranges::count_if(
            classes_, [&](Index id) { return id >= 0 && id < targets.class_count; })) {}

  [[nodiscard]] bool is_empty() const { return known_ == 0; }

  /// What smoothing gives to every class.
  [[nodiscard]] double floor() const {
    return targets_.smoothing / static_cast<double>(targets_.class_count);
  }

  /// Calls visit(column, probability above the floor) for the targets within a block of scores.
  template <class Visit>
  void for_each(Index first_class, Index cols, const Visit& visit) const {
    for (const Index id : classes_) {
      if (id >= first_class && id < first_class + cols) {
        visit(id - first_class, (1 - targets_.smoothing) / static_cast<double>(known_));
      }
    }
  }

 private:
  const kernels::Targets& targets_;
  std::span<const Index> classes_;
  Index known_;
};

/// log(exp(before) + the sum of exp(logits))
template <class T>
T log_sum_exp(T before, const T* logits, const T* next_row, Index cols) {
  constexpr T kLowest = -std::numeric_limits<T>::infinity();
  Pack<T> largest(before);
  for_packs_quickly<T>(cols, [&](Index col, Index count) HWY_ATTR {
    largest.raw = hn::Max(largest.raw, Pack<T>::load(logits + col, count, kLowest).raw);
  });
  const T shift = largest.max();
  const Pack<T> shifts(shift);
  const T total = sum_over_packs<T>(cols, [&](Index col, Index count) HWY_ATTR {
    __builtin_prefetch(next_row + col);
    return exp(Pack<T>::load(logits + col, count, kLowest) - shifts);
  });
  return shift + std::log(total + std::exp(before - shift));
}

void softmax(CpuStream& stream, const kernels::Softmax& args) {
  const Index cols = args.x.cols;
  for_rows(stream, args.x.dtype, args.x.rows, 4 * cols, [&]<class T>(Index row) HWY_ATTR {
    const T* x = args.x.row<T>(row);
    T* out = args.out.row<T>(row);
    const Pack<T> shift(*std::max_element(x, x + cols));
    for_packs_quickly<T>(cols, [&](Index col, Index count) HWY_ATTR {
      exp(Pack<T>::load(x + col, count) - shift).store(out + col, count);
    });
    scale_row(out, cols, 1 / sum_of(out, cols), out);
  });
}

void softmax_loss(CpuStream& stream, const kernels::SoftmaxLoss& args) {
  const Index cols = args.logits.cols;
  for_rows(stream, args.logits.dtype, args.logits.rows, 4 * cols, [&]<class T>(Index row) HWY_ATTR {
    const T* logits = args.logits.row<T>(row);
    T& normalizer = *args.log_sum_exp.row<T>(row);
    T& loss = *args.loss.row<T>(row);  // Before the last block, only the targets' part of it.
    if (args.first_class == 0) {
      normalizer = -std::numeric_limits<T>::infinity();
      loss = 0;
    }
    normalizer = log_sum_exp(normalizer, logits, args.logits.row<T>(row + 1), cols);

    const RowTargets targets(args.targets, row);
    if (targets.is_empty()) return;
    targets.for_each(args.first_class, cols,
                     [&](Index col, double share) { loss -= share * logits[col]; });
    if (targets.floor() > 0) loss -= targets.floor() * sum_of(logits, cols);
    if (args.first_class + cols == args.targets.class_count) loss += normalizer;
  });
}

void softmax_loss_gradient(CpuStream& stream, const kernels::SoftmaxLossGradient& args) {
  const Index cols = args.logits.cols;
  for_rows(stream, args.logits.dtype, args.logits.rows, 4 * cols, [&]<class T>(Index row) HWY_ATTR {
    const T* logits = args.logits.row<T>(row);
    T* d_logits = args.d_logits.row<T>(row);
    const RowTargets targets(args.targets, row);
    const T d_loss = targets.is_empty() ? T{0} : *args.d_loss.row<T>(row);
    const Pack<T> normalizer(*args.log_sum_exp.row<T>(row));
    const Pack<T> factor(d_loss);
    const Pack<T> floor(targets.floor());
    for_packs_quickly<T>(cols, [&](Index col, Index count) HWY_ATTR {
      __builtin_prefetch(args.logits.row<T>(row + 1) + col);
      (factor * (exp(Pack<T>::load(logits + col, count) - normalizer) - floor))
          .store(d_logits + col, count);
    });
    targets.for_each(args.first_class, cols,
                     [&](Index col, double share) { d_logits[col] -= share * d_loss; });
  });
}

void top_k(CpuStream& stream, const kernels::TopK& args) {
  const Index count = args.values.cols;
  for_rows(stream, args.x.dtype, args.x.rows, args.x.cols, [&]<class T>(Index row) HWY_ATTR {
    const T* x = args.x.row<T>(row);
    const auto rank_of = [x](Index col) {
      return std::isnan(x[col]) ? -std::numeric_limits<T>::infinity() : x[col];
    };
    const auto is_better = [&](Index a, Index b) {
      return rank_of(a) > rank_of(b) || (rank_of(a) == rank_of(b) && a < b);
    };
    // A heap with the worst of the best on top. Most columns fail one comparison with it.
    const std::span best(args.columns.row<Index>(row), count);
    std::iota(best.begin(), best.end(), 0);
    std::ranges::make_heap(best, is_better);
    T bar = rank_of(best.front());
    for (Index col = count; col < args.x.cols; ++col) {
      if (HWY_LIKELY(!(x[col] > bar))) continue;
      std::ranges::pop_heap(best, is_better);
      best.back() = col;
      std::ranges::push_heap(best, is_better);
      bar = rank_of(best.front());
    }
    std::ranges::sort_heap(best, is_better);
    std::ranges::transform(best, args.values.row<T>(row), rank_of);
  });
}

void count_ahead(CpuStream& stream, const kernels::CountAhead& args) {
  const ConstView& logits = args.logits;
  for_rows(stream, logits.dtype, logits.rows, logits.cols, [&]<class T>(Index row) HWY_ATTR {
    const T* x = logits.row<T>(row);
    const T bar = *args.target_scores.row<T>(row);
    const auto column_of = [&](Index number) {
      return std::clamp<Index>(number - args.first_class, 0, logits.cols);
    };
    std::int32_t count = 0;
    for (Index col = 0, end = column_of(args.lower[row]); col < end; ++col) {
      count += static_cast<int>(!(x[col] < bar));
    }
    for (Index col = column_of(args.higher[row]), end = logits.cols; col < end; ++col) {
      count += static_cast<int>(!(x[col] <= bar));
    }
    *args.counts.row<double>(row) += count;
  });
}

void add_kernels(KernelTable& table) {
  table.add(softmax);
  table.add(softmax_loss);
  table.add(softmax_loss_gradient);
  table.add(top_k);
  table.add(count_ahead);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_softmax_kernels)
