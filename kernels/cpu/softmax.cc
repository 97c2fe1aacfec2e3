#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Calls visit(class) for each target of a row that is below `classes`, and returns their number.
template <class Visit>
Index for_targets(const kernels::Targets& targets, Index row, Index classes, const Visit& visit) {
  const Index begin = targets.offsets == nullptr ? row : targets.offsets[row];
  const Index end = targets.offsets == nullptr ? row + 1 : targets.offsets[row + 1];
  Index count = 0;
  for (Index at = begin; at < end; ++at) {
    const Index target = targets.classes[at];
    if (target < 0 || target >= classes) continue;
    visit(target);
    ++count;
  }
  return count;
}

template <class T>
T log_sum_exp(const T* logits, Index cols) {
  constexpr T kLowest = -std::numeric_limits<T>::infinity();
  Pack<T> largest(kLowest);
  for_packs<T>(cols, [&](Index col, Index count) HWY_ATTR {
    largest.raw = hn::Max(largest.raw, Pack<T>::load(logits + col, count, kLowest).raw);
  });
  const T shift = largest.max();
  const Pack<T> shifts(shift);
  Pack<T> total;
  for_packs<T>(cols, [&](Index col, Index count) HWY_ATTR {
    total = total + exp(Pack<T>::load(logits + col, count, kLowest) - shifts);
  });
  return shift + std::log(total.sum());
}

void softmax_loss(CpuStream& stream, const kernels::SoftmaxLoss& args) {
  const Index cols = args.logits.cols;
  for_rows(stream, args.logits.dtype, args.logits.rows, 4 * cols, [&]<class T>(Index row) HWY_ATTR {
    const T* logits = args.logits.row<T>(row);
    const T normalizer = log_sum_exp(logits, cols);
    T loss = 0;
    const Index count = for_targets(args.targets, row, cols,
                                    [&](Index target) { loss += normalizer - logits[target]; });
    *args.loss.row<T>(row) = loss / static_cast<T>(std::max<Index>(count, 1));
    *args.log_sum_exp.row<T>(row) = normalizer;
  });
}

void softmax_loss_gradient(CpuStream& stream, const kernels::SoftmaxLossGradient& args) {
  const Index cols = args.logits.cols;
  for_rows(stream, args.logits.dtype, args.logits.rows, 4 * cols, [&]<class T>(Index row) HWY_ATTR {
    const T* logits = args.logits.row<T>(row);
    T* d_logits = args.d_logits.row<T>(row);
    const Index targets = for_targets(args.targets, row, cols, [](Index /*target*/) {});
    const T d_loss = targets == 0 ? T{0} : *args.d_loss.row<T>(row);
    const Pack<T> normalizer(*args.log_sum_exp.row<T>(row));
    const Pack<T> factor(d_loss);
    for_packs<T>(cols, [&](Index col, Index count) HWY_ATTR {
      (factor * exp(Pack<T>::load(logits + col, count) - normalizer)).store(d_logits + col, count);
    });
    for_targets(args.targets, row, cols,
                [&](Index target) { d_logits[target] -= d_loss / static_cast<T>(targets); });
  });
}

void add_kernels(KernelTable& table) {
  table.add(softmax_loss);
  table.add(softmax_loss_gradient);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_softmax_kernels)
