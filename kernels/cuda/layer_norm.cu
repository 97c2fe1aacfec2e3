#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/layer_norm.h"

namespace troupe::cuda {
namespace {

/// The mean over a row of the packs term(col).
template <class P, class Term>
TROUPE_MATH P::Element row_mean(Index cols, const Term& term) {
  return row_sum<P>(cols, term) / cols;
}

template <class P>
TROUPE_MATH P standardized(const ConstView& x, const ConstView& moments, Index row, Index col) {
  using T = P::Element;
  return (load<P>(x, row, col) - P(element<T>(moments, row, 0))) * P(element<T>(moments, row, 1));
}

template <class P>
__global__ void layer_norm_kernel(kernels::LayerNorm args) {
  using T = P::Element;
  const Index row = own_row();
  const Index cols = args.x.cols;
  if (row >= args.x.rows) return;
  const auto x = [&](Index col) { return load<P>(args.x, row, col); };
  const T mean = args.centers ? row_mean<P>(cols, x) : 0;
  const auto centered = [&](Index col) { return x(col) - P(mean); };
  const T variance = row_mean<P>(cols, [&](Index col) { return centered(col) * centered(col); });
  const T inverse = 1 / std::sqrt(variance + static_cast<T>(args.epsilon));
  for_team_packs<P>(cols, [&](Index col) {
    const P shift = args.bias.data == nullptr ? P(0) : load<P>(args.bias, 0, col);
    store(args.out, row, col, centered(col) * P(inverse) * load<P>(args.weight, 0, col) + shift);
  });
  if (threadIdx.x < 2) {
    element<T>(args.moments, row, threadIdx.x) = threadIdx.x == 0 ? mean : inverse;
  }
}

void layer_norm(CudaStream& stream, const kernels::LayerNorm& args) {
  with_pack({args.x, args.weight, args.bias, args.out}, [&]<class P>(P /*pack*/) {
    launch(stream, layer_norm_kernel<P>, team_grid(args.x.rows, args.x.cols), args);
  });
}

template <class P>
__global__ void layer_norm_gradient_kernel(kernels::LayerNormGradient args) {
  const Index row = own_row();
  const Index cols = args.x.cols;
  if (row >= args.x.rows) return;
  const auto y = [&](Index col) { return standardized<P>(args.x, args.moments, row, col); };
  const auto d_y = [&](Index col) {
    return load<P>(args.d_out, row, col) * load<P>(args.weight, 0, col);
  };
  const P mean(args.centers ? row_mean<P>(cols, d_y) : 0);
  const P along_y(row_mean<P>(cols, [&](Index col) { return d_y(col) * y(col); }));
  const P inverse(element<typename P::Element>(args.moments, row, 1));
  for_team_packs<P>(cols, [&](Index col) {
    store(args.d_x, row, col, (d_y(col) - mean - y(col) * along_y) * inverse);
  });
}

void layer_norm_gradient(CudaStream& stream, const kernels::LayerNormGradient& args) {
  with_pack({args.x, args.weight, args.d_out, args.d_x}, [&]<class P>(P /*pack*/) {
    launch(stream, layer_norm_gradient_kernel<P>, team_grid(args.x.rows, args.x.cols), args);
  });
}

// A block takes a few packs of every row, so that even a narrow layer has several blocks.
constexpr int kNormPacks = 2;
constexpr int kNormSlices = kBlock / kNormPacks;

/// Slice 0 gets the sum.
template <class P>
TROUPE_MATH P sum_slices(P value) {
  __shared__ P values[kNormSlices][kNormPacks];  // NOLINT(modernize-avoid-c-arrays)
  for (unsigned half = kNormSlices / 2; half > 0; half /= 2) {
    values[threadIdx.y][threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.y < half) value = value + values[threadIdx.y + half][threadIdx.x];
    __syncthreads();
  }
  return value;
}

template <class P>
__global__ void layer_norm_weight_gradient_kernel(kernels::LayerNormWeightGradient args) {
  const Index col = (Index{blockIdx.x} * kNormPacks + threadIdx.x) * P::kLanes;
  const Index rows = col < args.x.cols ? args.x.rows : 0;
  P d_weight(0);
  P d_bias(0);
#pragma unroll 4
  for (Index row = threadIdx.y; row < rows; row += kNormSlices) {
    const P d = load<P>(args.d_out, row, col);
    d_weight = d_weight + d * standardized<P>(args.x, args.moments, row, col);
    d_bias = d_bias + d;
  }
  d_weight = sum_slices(d_weight);
  d_bias = sum_slices(d_bias);
  if (col >= args.x.cols || threadIdx.y > 0) return;
  store(args.d_weight, 0, col, d_weight);
  store(args.d_bias, 0, col, d_bias);
}

void layer_norm_weight_gradient(CudaStream& stream, const kernels::LayerNormWeightGradient& args) {
  with_pack({args.x, args.d_out, args.d_weight, args.d_bias}, [&]<class P>(P /*pack*/) {
    const Grid grid{dim3(ceil_div(args.x.cols / P::kLanes, kNormPacks)),
                    dim3(kNormPacks, kNormSlices)};
    launch(stream, layer_norm_weight_gradient_kernel<P>, grid, args);
  });
}

}  // namespace

void add_layer_norm_kernels(KernelTable& table) {
  table.add(layer_norm);
  table.add(layer_norm_gradient);
  table.add(layer_norm_weight_gradient);
}

}  // namespace troupe::cuda
