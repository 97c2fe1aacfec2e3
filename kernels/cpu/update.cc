#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/update.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/math/updates.inl.h"

// On one thread, because a sum that is split depends on the split.
void add_up_one(CpuStream& stream, const ConstView& all, const kernels::AddUp& args) {
  const ConstView x = all.stride == all.cols ? as_one_row(all) : all;
  for_rows(stream, x.dtype, x.rows, /*row_cost=*/0, [&]<class T>(Index row) HWY_ATTR {
    // In blocks, so that a long row of float32 loses no precision.
    constexpr Index kBlock = 1024;
    for (Index col = 0; col < x.cols; col += kBlock) {
      const T* block = x.row<T>(row) + col;
      const Index size = std::min(kBlock, x.cols - col);
      *args.total.row<double>(0) += args.squares ? dot(block, block, size) : sum_of(block, size);
    }
  });
}

void add_up(CpuStream& stream, const kernels::AddUp& args) {
  for (const ConstView& matrix : args.matrices) add_up_one(stream, matrix, args);
}

template <UpdateRule kRule, class T>
HWY_FLATTEN void update_row(const kernels::Update& args, Index gradient_row) {
  constexpr bool kHasFirst = has_first_moment(kRule);
  constexpr bool kHasSecond = has_second_moment(kRule);
  const UpdateFactors factors = args.factors;
  const Index cols = args.gradient.cols;
  const Index row = args.rows == nullptr ? gradient_row : args.rows[gradient_row];
  const T* gradient = args.gradient.row<T>(gradient_row);
  T* weights = args.weights.row<T>(args.are_weights_gathered ? gradient_row : row);
  T* first_moments = args.first_moment.row<T>(row);
  T* second_moments = args.second_moment.row<T>(row);

  if (args.rows != nullptr && gradient_row + kRowsAhead < args.gradient.rows) {
    const Index later = args.rows[gradient_row + kRowsAhead];
    if (!args.are_weights_gathered) prefetch_row<T>(args.weights, later);
    if constexpr (kHasFirst) prefetch_row<T>(args.first_moment, later);
    if constexpr (kHasSecond || kRule == UpdateRule::kRowAdagrad) {
      prefetch_row<T>(args.second_moment, later);
    }
  }

  Pack<T> first;
  Pack<T> second;
  if constexpr (kRule == UpdateRule::kRowAdagrad) {
    const double mean_square = dot(gradient, gradient, cols) / static_cast<double>(cols);
    *second_moments +=
        static_cast<T>(mean_square * factors.gradient_scale * factors.gradient_scale);
    second = Pack<T>(*second_moments);
  }
  for_packs_quickly<T>(cols, [&](Index col, Index count) HWY_ATTR {
    if constexpr (kHasFirst) first = Pack<T>::load(first_moments + col, count);
    if constexpr (kHasSecond) second = Pack<T>::load(second_moments + col, count);
    update<kRule>(factors, Pack<T>::load(weights + col, count),
                  Pack<T>::load(gradient + col, count), first, second)
        .store(weights + col, count);
    if constexpr (kHasFirst) first.store(first_moments + col, count);
    if constexpr (kHasSecond) second.store(second_moments + col, count);
  });
}

void update_rows(CpuStream& stream, const kernels::Update& given) {
  kernels::Update args = given;
  if (args.clip_factor != nullptr) {
    if (*args.clip_factor == 0) return;
    args.factors.gradient_scale = *args.clip_factor;
  }
  const ConstView& gradient = args.gradient;
  for_rows(stream, gradient.dtype, gradient.rows, 4 * gradient.cols,
           [&]<class T>(Index row) HWY_ATTR {
             // clang-format off
    switch (args.rule) {
      case UpdateRule::kSgd: return update_row<UpdateRule::kSgd, T>(args, row);
      case UpdateRule::kMomentum: return update_row<UpdateRule::kMomentum, T>(args, row);
      case UpdateRule::kAdagrad: return update_row<UpdateRule::kAdagrad, T>(args, row);
      case UpdateRule::kRowAdagrad: return update_row<UpdateRule::kRowAdagrad, T>(args, row);
      case UpdateRule::kAdam: return update_row<UpdateRule::kAdam, T>(args, row);
      case UpdateRule::kFtrl: return update_row<UpdateRule::kFtrl, T>(args, row);
    }
             // clang-format on
           });
}

void add_kernels(KernelTable& table) {
  table.add(add_up);
  table.add(update_rows);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_update_kernels)
