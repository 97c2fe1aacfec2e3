// The optimizers, and the sums behind the gradient's norm.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

#include "kernels/math/updates.inl.h"

template <class P>
__global__ void sum_parts_kernel(kernels::AddUp args, double* parts) {
  const Index packs = args.x.cols / P::kLanes;
  double total = 0;
  for (Index at = Index{blockIdx.x} * kBlock + threadIdx.x; at < args.x.rows * packs;
       at += Index{gridDim.x} * kBlock) {
    const Index row = args.x.rows == 1 ? 0 : at / packs;
    const P pack = load<P>(args.x, row, (at - row * packs) * P::kLanes);
    total += (args.squares ? pack * pack : pack).sum();
  }
  total = team_sum(total);
  if (threadIdx.x != 0) return;
  gridDim.x == 1 ? element<double>(args.total, 0) += total : parts[blockIdx.x] = total;
}

__global__ void add_parts_kernel(const double* parts, Index count, View total) {
  double sum = 0;
  for_team_packs<Pack<double, 1>>(count, [&](Index at) { sum += parts[at]; });
  sum = team_sum(sum);
  if (threadIdx.x == 0) element<double>(total, 0) += sum;
}

// The parts follow from the shape alone, so every GPU takes the sum in the same order.
void add_up(CudaStream& stream, const kernels::AddUp& args) {
  constexpr Index kSmallestPart = 8192;
  constexpr Index kMostParts = 1024;
  const Index count = args.x.rows * args.x.cols;
  if (count == 0) return;
  kernels::AddUp flat = args;
  if (args.x.stride == args.x.cols) flat.x = as_one_row(args.x);
  const Index part_count = std::min(ceil_div(count, kSmallestPart), kMostParts);
  auto* parts = Scratch(stream).take<double>(part_count);
  with_pack({flat.x}, [&]<class P>(P /*pack*/) {
    launch(stream, sum_parts_kernel<P>, {dim3(part_count), dim3(kBlock)}, flat, parts);
  });
  if (part_count == 1) return;
  launch(stream, add_parts_kernel, team_grid(1, part_count), parts, part_count, args.total);
}

TROUPE_MATH Index weight_row(const kernels::Update& args, Index gradient_row) {
  return args.rows == nullptr ? gradient_row : args.rows[gradient_row];
}

template <class P>
__global__ void advance_row_moments_kernel(kernels::Update args) {
  using T = P::Element;
  if (own_row() >= args.gradient.rows) return;
  P squares(0);
  for_team_packs<P>(args.gradient.cols, [&](Index col) {
    const P gradient = load<P>(args.gradient, own_row(), col);
    squares = squares + gradient * gradient;
  });
  const T mean_square = team_sum(squares.sum()) / args.gradient.cols;
  if (threadIdx.x != 0) return;
  const double scale = args.factors.gradient_scale;
  element<T>(args.second_moment, weight_row(args, own_row())) +=
      static_cast<T>(mean_square * scale * scale);
}

struct UpdateJob {
  kernels::Update args;
  bool is_wide = false;
};

template <UpdateRule kRule, class T>
__global__ void update_kernel(const __grid_constant__ Jobs<UpdateJob, 16> all) {
  constexpr bool kHasFirst = has_first_moment(kRule);
  constexpr bool kHasSecond = has_second_moment(kRule);
  const Turn turn(all.count);
  const UpdateJob& job = all.jobs[turn.job];
  const kernels::Update& args = job.args;
  for_job_packs<T>(turn, job.is_wide, args.gradient.rows, args.gradient.cols,
                   [&]<class P>(P /*pack*/, Index gradient_row, Index col) {
                     const Index row = weight_row(args, gradient_row);
                     P first = kHasFirst ? load<P>(args.first_moment, row, col) : P(0);
                     P second = kHasSecond ? load<P>(args.second_moment, row, col) : P(0);
                     if (kRule == UpdateRule::kRowAdagrad) {
                       second = P(element<T>(args.second_moment, row));
                     }
                     store(args.weights, row, col,
                           update<kRule>(args.factors, load<P>(args.weights, row, col),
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
    case UpdateRule::kSgd: break;
  }
  // clang-format on
  return &update_kernel<UpdateRule::kSgd, T>;
}

void update_rows(CudaStream& stream, const kernels::Update& args) {
  const ConstView& gradient = args.gradient;
  const bool by_row = args.rule == UpdateRule::kRowAdagrad;
  if (by_row) {
    with_pack({gradient}, [&]<class P>(P /*pack*/) {
      launch(stream, advance_row_moments_kernel<P>, team_grid(gradient.rows, gradient.cols), args);
    });
  }
  const bool is_wide =
      are_wide({gradient, args.weights, args.first_moment, by_row ? View() : args.second_moment});
  with_real_type(gradient.dtype, [&]<class T>() {
    submit(stream, update_kernel_for<T>(args.rule), UpdateJob{args, is_wide},
           blocks_for_packs(gradient, is_wide), {gradient},
           {args.weights, args.first_moment, args.second_moment});
  });
}

}  // namespace

void add_update_kernels(KernelTable& table) {
  table.add(add_up);
  table.add(update_rows);
}

}  // namespace troupe::cuda
