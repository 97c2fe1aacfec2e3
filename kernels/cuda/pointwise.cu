// The kernels in which an element depends on no other: formulas and dropout.

#include <utility>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

#include "kernels/math/activations.inl.h"
#include "kernels/math/formulas.inl.h"

template <class F, class P, std::size_t... kIn, std::size_t... kOut>
TROUPE_MATH void apply_to_pack(const kernels::Pointwise& args, Index row, Index col,
                               std::index_sequence<kIn...> /*inputs*/,
                               std::index_sequence<kOut...> /*outputs*/) {
  const Operands<P, F::kInputs> operands{load<P>(std::get<kIn>(args.inputs), row, col)...};
  const auto results = F::apply(operands, args.options);
  (store(std::get<kOut>(args.outputs), row, col, std::get<kOut>(results)), ...);
}

template <class F, class P>
__global__ void pointwise_kernel(kernels::Pointwise args) {
  const View& out = std::get<0>(args.outputs);
  for_own_packs<P>(out.rows, out.cols, [&](Index row, Index col) {
    apply_to_pack<F, P>(args, row, col, std::make_index_sequence<F::kInputs>(),
                        std::make_index_sequence<F::kOutputs>());
  });
}

/// Views without gaps become one row each, so that a narrow or odd width leaves no lane idle.
kernels::Pointwise flattened(kernels::Pointwise args) {
  const auto has_gaps = [](ConstView view) { return view.stride != view.cols; };
  if (std::ranges::any_of(args.inputs, has_gaps) || std::ranges::any_of(args.outputs, has_gaps)) {
    return args;
  }
  for (ConstView& input : args.inputs) input = as_one_row(input);
  for (View& output : args.outputs) output = as_one_row(output);
  return args;
}

void pointwise(CudaStream& stream, const kernels::Pointwise& given) {
  const kernels::Pointwise args = flattened(given);
  const View& out = args.outputs[0];
  const bool may_be_wide = std::ranges::all_of(args.inputs, takes_wide_packs) &&
                           std::ranges::all_of(args.outputs, takes_wide_packs);
  with_formula(args.formula, [&]<class F>(F /*formula*/) {
    with_pack(out.dtype, may_be_wide, [&]<class P>(P /*pack*/) {
      launch(stream, pointwise_kernel<F, P>, pack_grid<P>(out.rows, out.cols), args);
    });
  });
}

template <class P>
__global__ void dropout_kernel(kernels::Dropout args, std::uint32_t dropped_below, double gain) {
  for_own_packs<P>(args.x.rows, args.x.cols, [&](Index row, Index col) {
    const RandomKey key = args.key.with(args.row_keys[row].bits());
    const P kept =
        P::of([&](int at) { return key.column_bits(col + at) >= dropped_below ? 1 : 0; });
    store(args.out, row, col, load<P>(args.x, row, col) * P(gain) * kept);
  });
}

void dropout(CudaStream& stream, const kernels::Dropout& args) {
  with_pack({args.x, args.out}, [&]<class P>(P /*pack*/) {
    launch(stream, dropout_kernel<P>, pack_grid<P>(args.x.rows, args.x.cols), args,
           static_cast<std::uint32_t>(args.rate * 0x1p32), 1 / (1 - args.rate));
  });
}

}  // namespace

void add_pointwise_kernels(KernelTable& table) {
  table.add(pointwise);
  table.add(dropout);
}

}  // namespace troupe::cuda
