// The sums behind a step's loss and norm, and the factor that follows from them.

#include "core/base/exact_sum.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/norm.h"

namespace troupe::cuda {
namespace {

constexpr int kDigits = std::tuple_size_v<ExactSum::Digits>;

/// One of the matrices of a sum. Its parts are numbered after those of the ones before it.
struct Summand {
  ConstView x;
  Index first_part = 0;
  Index parts = 0;
  bool is_wide = false;
};
using Summands = Jobs<Summand, 32>;

TROUPE_MATH const Summand& summand_of(const Summands& all, Index part) {
  unsigned first = 0;
  for (unsigned end = all.count; end - first > 1;) {
    const unsigned middle = (first + end) / 2;
    (all[middle].first_part <= part ? first : end) = middle;
  }
  return all[first];
}

/// True in all threads of the block that ends last, which then sees what the others wrote.
TROUPE_MATH bool is_last_block(unsigned* counter) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc(counter, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  __threadfence();
  return is_last;
}

/// A block for each part.
template <class T>
__global__ void add_up_kernel(const __grid_constant__ Summands all, bool squares,
                              volatile double* parts, unsigned* counter, View total) {
  const Summand& own = summand_of(all, blockIdx.x);
  Turn turn(1);
  turn.first -= own.first_part;
  turn.step = own.parts;
  double sum = 0;
  for_job_packs<T>(turn, own.is_wide, own.x.rows, own.x.cols,
                   [&]<class P>(P /*pack*/, Index row, Index col) {
                     const P pack = load<P>(own.x, row, col);
                     sum += (squares ? pack * pack : pack).sum();
                   });
  sum = team_sum(sum);
  if (threadIdx.x == 0) parts[blockIdx.x] = sum;
  if (!is_last_block(counter)) return;
  sum = 0;
  for (unsigned part = threadIdx.x; part < gridDim.x; part += kBlock) sum += parts[part];
  sum = team_sum(sum);
  if (threadIdx.x == 0) element<double>(total, 0) += sum;
}

// The parts follow from the shapes alone, so every GPU takes the sum in the same order.
void add_up(CudaStream& stream, const kernels::AddUp& args) {
  constexpr Index kSmallestPart = 8192;
  constexpr Index kMostParts = 1024;
  std::vector<Summand> list;
  Index parts = 0;
  for (const ConstView& matrix : args.matrices) {
    if (matrix.bytes() == 0) continue;
    const ConstView x = matrix.stride == matrix.cols ? as_one_row(matrix) : matrix;
    list.push_back(
        {x, parts, std::min(ceil_div(x.rows * x.cols, kSmallestPart), kMostParts), are_wide({x})});
    parts += list.back().parts;
  }
  if (list.empty()) return;
  with_real_type(list.front().x.dtype, [&]<class T>() {
    launch(stream, add_up_kernel<T>, {dim3(parts), dim3(kBlock)}, jobs_of<32>(stream, list),
           args.squares, Scratch(stream).take<double>(parts), stream.block_counter(), args.total);
  });
}

/// A warp for each row, which is a part.
template <class T>
__global__ void row_squares_kernel(const __grid_constant__ Summands all, Index rows, double* sums) {
  if (own_row() >= rows) return;
  const Summand& own = summand_of(all, own_row());
  double sum = 0;
  for_team_packs<Pack<T, 1>>(own.x.cols, [&](Index col) {
    const double value = element<T>(own.x, own_row() - own.first_part, col);
    sum += value * value;
  });
  sum = warp_sum(sum);
  if (threadIdx.x == 0) sums[own_row()] = sum;
}

/// Calls take(place, digit) from the lowest on, with the carries made. No digit is negative.
template <class Digit, class Take>
TROUPE_MATH void carry_digits(const Digit* digits, const Take& take) {
  std::uint64_t carry = 0;
  for (int place = 0; place < kDigits - 1; ++place, carry >>= ExactSum::kDigitBits) {
    carry += static_cast<std::uint64_t>(digits[place]);
    take(place, static_cast<double>(carry & ExactSum::kDigitMask));
  }
}

// Whole numbers add up alike in any order. Most terms fall on the same few digits, so each lane has
// its own.
__global__ void exact_sum_kernel(const double* terms, Index count, View out) {
  // NOLINTBEGIN(modernize-avoid-c-arrays)
  __shared__ unsigned long long of_lanes[kDigits][kWarp];
  __shared__ unsigned long long digits[kDigits];
  // NOLINTEND(modernize-avoid-c-arrays)
  const unsigned lane = threadIdx.x % kWarp;
  for (unsigned place = threadIdx.x / kWarp; place < kDigits; place += kBlock / kWarp) {
    of_lanes[place][lane] = 0;
  }
  __syncthreads();
  for (Index at = threadIdx.x; at < count; at += kBlock) {
    if (!std::isfinite(terms[at])) {
      atomicAdd(&of_lanes[kDigits - 1][lane], 1ULL);
      continue;
    }
    ExactSum::split(terms[at], [&](std::size_t place, unsigned long long digit) {
      atomicAdd(&of_lanes[place][lane], digit);
    });
  }
  __syncthreads();
  for (unsigned place = threadIdx.x / kWarp; place < kDigits; place += kBlock / kWarp) {
    const unsigned long long sum = warp_sum(of_lanes[place][lane]);
    if (lane == 0) digits[place] = sum;
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  carry_digits(&digits[0],
               [&](int place, double digit) { element<double>(out, 0, place) = digit; });
  element<double>(out, 0, kDigits - 1) = static_cast<double>(digits[kDigits - 1]);
}

void exact_squares(CudaStream& stream, const kernels::ExactSquares& args) {
  std::vector<Summand> list;
  Index rows = 0;
  for (const ConstView& x : args.matrices) {
    if (x.rows == 0) continue;
    list.push_back({x, rows, x.rows});
    rows += x.rows;
  }
  auto* sums = Scratch(stream).take<double>(rows);
  if (!list.empty()) {
    with_real_type(list.front().x.dtype, [&]<class T>() {
      launch(stream, row_squares_kernel<T>, team_grid(rows, kWarp), jobs_of<32>(stream, list), rows,
             sums);
    });
  }
  launch(stream, exact_sum_kernel, {dim3(1), dim3(kBlock)}, sums, rows, args.digits);
}

__global__ void clip_factor_kernel(kernels::ClipFactor args) {
  double* const sums = &element<double>(args.sums, 0);
  if (args.sums.cols > 2) {
    double squares = sums[args.sums.cols - 1] > 0 ? -lowest<double>() : 0;
    carry_digits(sums + 2, [&](int place, double digit) {
      squares += std::ldexp(digit, ExactSum::kLowestPower + place * ExactSum::kDigitBits);
    });
    sums[1] = squares;
  }
  const GradientSummary summary =
      summarize_gradient(sums[0], args.terms, std::sqrt(sums[1]), args.clip_norm);
  element<double>(args.factor, 0) = summary.finite ? summary.scale : 0;
}

void clip_factor(CudaStream& stream, const kernels::ClipFactor& args) {
  launch(stream, clip_factor_kernel, {dim3(1), dim3(1)}, args);
}

}  // namespace

void add_norm_kernels(KernelTable& table) {
  table.add(add_up);
  table.add(exact_squares);
  table.add(clip_factor);
}

}  // namespace troupe::cuda
