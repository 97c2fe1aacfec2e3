// The optimizers.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

#include "kernels/math/updates.inl.h"

TROUPE_MATH Index weight_row(const kernels::Update& args, Index gradient_row) {
  return args.rows == nullptr ? gradient_row : args.rows[gradient_row];
}

struct UpdateJob {
  kernels::Update args;
  bool is_wide = false;

  [[nodiscard]] TROUPE_MATH bool is_skipped() const {
    return args.clip_factor != nullptr && *args.clip_factor == 0;
  }
  [[nodiscard]] TROUPE_MATH double gradient_scale() const {
    return args.clip_factor == nullptr ? args.factors.gradient_scale : *args.clip_factor;
  }
};

constexpr Index kWarpsInBlock = kBlock / kWarp;

/// A warp for each row.
template <class T>
__global__ void advance_row_moments_kernel(const __grid_constant__ Jobs<UpdateJob, 14> all) {
  const Turn turn(all.count);
  const UpdateJob& job = all[turn.job];
  const ConstView& gradient = job.args.gradient;
  if (job.is_skipped()) return;
  for (Index row = turn.first * kWarpsInBlock + threadIdx.x / kWarp; row < gradient.rows;
       row += turn.step * kWarpsInBlock) {
    T squares = 0;
    for (Index col = threadIdx.x % kWarp; col < gradient.cols; col += kWarp) {
      squares += element<T>(gradient, row, col) * element<T>(gradient, row, col);
    }
    const T mean_square = warp_sum(squares) / gradient.cols;
    if (threadIdx.x % kWarp != 0) continue;
    element<T>(job.args.second_moment, weight_row(job.args, row)) +=
        static_cast<T>(mean_square * job.gradient_scale() * job.gradient_scale());
  }
}

template <UpdateRule kRule, class T>
__global__ void update_kernel(const __grid_constant__ Jobs<UpdateJob, 14> all) {
  constexpr bool kHasFirst = has_first_moment(kRule);
  constexpr bool kHasSecond = has_second_moment(kRule);
  const Turn turn(all.count);
  const UpdateJob& job = all[turn.job];
  const kernels::Update& args = job.args;
  if (job.is_skipped()) return;
  UpdateFactors factors = args.factors;
  factors.gradient_scale = job.gradient_scale();
  for_job_packs<T>(turn, job.is_wide, args.gradient.rows, args.gradient.cols,
                   [&]<class P>(P /*pack*/, Index gradient_row, Index col) {
                     const Index row = weight_row(args, gradient_row);
                     P first = kHasFirst ? load<P>(args.first_moment, row, col) : P(0);
                     P second = kHasSecond ? load<P>(args.second_moment, row, col) : P(0);
                     if (kRule == UpdateRule::kRowAdagrad) {
                       second = P(element<T>(args.second_moment, row));
                     }
                     const Index own = args.are_weights_gathered ? gradient_row : row;
                     store(args.weights, own, col,
                           update<kRule>(factors, load<P>(args.weights, own, col),
                                         load<P>(args.gradient, gradient_row, col), first, second));
                     if (kHasFirst) store(args.first_moment, row, col, first);
                     if (kHasSecond) store(args.second_moment, row, col, second);
                   });
}

template <class T>
auto update_kernel_for(UpdateRule rule) {
  // clang-format off
  switch (rule) {
    case UpdateRule::kMomentum: return &update_kernel<UpdateRule::kMomentum, T>;
    case UpdateRule::kAdagrad: return &update_kernel<UpdateRule::kAdagrad, T>;
    case UpdateRule::kRowAdagrad: return &update_kernel<UpdateRule::kRowAdagrad, T>;
    case UpdateRule::kAdam: return &update_kernel<UpdateRule::kAdam, T>;
    case UpdateRule::kFtrl: return &update_kernel<UpdateRule::kFtrl, T>;
    case UpdateRule::kSgd: break;
  }
  // clang-format on
  return &update_kernel<UpdateRule::kSgd, T>;
}

void update_rows(CudaStream& stream, const kernels::Update& args) {
  const ConstView& gradient = args.gradient;
  const bool by_row = args.rule == UpdateRule::kRowAdagrad;
  const bool is_wide =
      are_wide({gradient, args.weights, args.first_moment, by_row ? View() : args.second_moment});
  with_real_type(gradient.dtype, [&]<class T>() {
    if (by_row) {
      submit(stream, advance_row_moments_kernel<T>, UpdateJob{args},
             ceil_div(gradient.rows, kWarpsInBlock), {gradient}, {args.second_moment});
    }
    submit(stream, update_kernel_for<T>(args.rule), UpdateJob{args, is_wide},
           blocks_for_packs(gradient, is_wide), {gradient},
           {args.weights, args.first_moment, args.second_moment});
  });
}

}  // namespace

void add_update_kernels(KernelTable& table) { table.add(update_rows); }

}  // namespace troupe::cuda
