#include <numbers>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/positions.h"

namespace troupe::cuda {
namespace {

template <class T>
__global__ void sinusoids_kernel(kernels::Sinusoids args) {
  const Index half = args.out.cols / 2;
  for_own_packs<Pack<T, 1>>(args.out.rows, half, [&](Index row, Index at) {
    const double frequency = std::exp(-std::log(args.base) * static_cast<double>(at) / half);
    double sine = 0;
    double cosine = 0;
    // Unlike sincos, it needs no local memory for large angles.
    sincospi(static_cast<double>(args.positions[row]) * frequency * std::numbers::inv_pi, &sine,
             &cosine);
    element<T>(args.out, row, at) = static_cast<T>(sine);
    element<T>(args.out, row, half + at) = static_cast<T>(cosine);
  });
}

void sinusoids(CudaStream& stream, const kernels::Sinusoids& args) {
  with_real_type(args.out.dtype, [&]<class T>() {
    launch(stream, sinusoids_kernel<T>, pack_grid<Pack<T, 1>>(args.out.rows, args.out.cols / 2),
           args);
  });
}

/// A thread takes a pack of the first half of a head, and its partner in the second.
template <class P>
__global__ void rotate_kernel(kernels::Rotate args) {
  const Index half = args.sinusoids.cols / 2;
  for_own_packs<P>(args.x.rows, args.x.cols / 2, [&](Index row, Index pair) {
    const Index head = pair / half;
    const Index at = pair - head * half;
    const Index col = pair + head * half;
    const P first = load<P>(args.x, row, col);
    const P second = load<P>(args.x, row, col + half);
    const P sine = load<P>(args.sinusoids, row, at) * P(args.backward ? -1 : 1);
    const P cosine = load<P>(args.sinusoids, row, half + at);
    store(args.out, row, col, head < args.heads ? first * cosine - second * sine : first);
    store(args.out, row, col + half, head < args.heads ? second * cosine + first * sine : second);
  });
}

void rotate(CudaStream& stream, const kernels::Rotate& args) {
  const ConstView sines = args.sinusoids.slice_cols(0, args.sinusoids.cols / 2);
  with_pack({args.x, sines, args.out}, [&]<class P>(P /*pack*/) {
    launch(stream, rotate_kernel<P>, pack_grid<P>(args.x.rows, args.x.cols / 2), args);
  });
}

}  // namespace

void add_position_kernels(KernelTable& table) {
  table.add(sinusoids);
  table.add(rotate);
}

}  // namespace troupe::cuda
