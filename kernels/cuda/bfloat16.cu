#include "kernels/cuda/bfloat16.h"
#include "kernels/cuda/launch.cuh"

namespace troupe::cuda {
namespace {

struct Rounding {
  ConstView from;
  View to;
  bool is_wide = false;
};

/// To the nearest, and ties to even.
TROUPE_MATH std::uint16_t bfloat16_of(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

__global__ void round_kernel(const __grid_constant__ Jobs<Rounding, 2> all) {
  const Turn turn(all.count);
  const Rounding& job = all[turn.job];
  for_job_packs<float>(turn, job.is_wide, job.to.rows, 2 * job.to.cols,
                       [&]<class P>(P /*pack*/, Index row, Index col) {
                         using Halves = Pack<std::uint16_t, P::kLanes>;
                         const P given = col < job.from.cols ? load<P>(job.from, row, col) : P(0);
                         reinterpret_cast<Halves*>(&element<float>(job.to, row))[col / P::kLanes] =
                             Halves::of([&](int at) { return bfloat16_of(given[at]); });
                       });
}

}  // namespace

ConstView round_to_bfloat16(CudaStream& stream, Scratch& scratch, ConstView rows) {
  const View to = scratch.take(DType::kFloat32, rows.rows, round_up(rows.cols, 8) / 2);
  const bool is_wide = are_wide({rows});
  submit(stream, round_kernel, Rounding{rows, to, is_wide}, blocks_for_packs(rows, is_wide), {rows},
         {to});
  return to;
}

}  // namespace troupe::cuda
