// The threads of a row read the same few vectors, which stay in the first-level cache.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/pairwise_dots.h"

namespace troupe::cuda {
namespace {

/// A thread for each pair.
template <class P>
__global__ void pairwise_dots_kernel(kernels::PairwiseDots args) {
  using T = P::Element;
  for_own_packs<Pack<T, 1>>(args.out.rows, args.out.cols, [&](Index row, Index pair) {
    const auto one = static_cast<Index>((1 + std::sqrt(static_cast<double>(1 + 8 * pair))) / 2);
    const Index other = pair - kernels::column_of_pair(one, 0);
    P sum(0);
    for (Index col = 0; col < args.dim; col += P::kLanes) {
      sum = sum + load<P>(args.x, row, one * args.dim + col) *
                      load<P>(args.x, row, other * args.dim + col);
    }
    element<T>(args.out, row, pair) = sum.sum();
  });
}

void pairwise_dots(CudaStream& stream, const kernels::PairwiseDots& args) {
  with_pack({args.x.slice_cols(0, args.dim)}, [&]<class P>(P /*pack*/) {
    launch(stream, pairwise_dots_kernel<P>,
           pack_grid<Pack<typename P::Element, 1>>(args.out.rows, args.out.cols), args);
  });
}

template <class P>
__global__ void pairwise_dots_gradient_kernel(kernels::PairwiseDotsGradient args) {
  for_own_packs<P>(args.x.rows, args.x.cols, [&](Index row, Index col) {
    const Index one = col / args.dim;
    P sum(0);
    for (Index other = 0; other * args.dim < args.x.cols; ++other) {
      if (other == one) continue;
      const P d_dot(
          element<typename P::Element>(args.d_out, row, kernels::column_of_pair(one, other)));
      sum = sum + d_dot * load<P>(args.x, row, col + (other - one) * args.dim);
    }
    store(args.d_x, row, col, sum);
  });
}

void pairwise_dots_gradient(CudaStream& stream, const kernels::PairwiseDotsGradient& args) {
  with_pack({args.x.slice_cols(0, args.dim), args.d_x}, [&]<class P>(P /*pack*/) {
    launch(stream, pairwise_dots_gradient_kernel<P>, pack_grid<P>(args.x.rows, args.x.cols), args);
  });
}

}  // namespace

void add_pairwise_dot_kernels(KernelTable& table) {
  table.add(pairwise_dots);
  table.add(pairwise_dots_gradient);
}

}  // namespace troupe::cuda
