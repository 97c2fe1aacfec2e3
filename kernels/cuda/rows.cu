// Moving rows.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/packed_rows.h"

namespace troupe::cuda {
namespace {

/// A ScaleAdd, a GatherRows or a ScatterRows, so that they can share a launch.
struct Move {
  kernels::ScaleAdd args;
  Index count = 0;                   ///< Of rows.
  const Index* from_rows = nullptr;  ///< Null stands for 0, 1, 2, ...
  const Index* to_rows = nullptr;
  bool is_wide = false;
};

template <class T>
__global__ void move_kernel(const __grid_constant__ Jobs<Move, 12> all) {
  const Turn turn(all.count);
  const Move& job = all[turn.job];
  const kernels::ScaleAdd& args = job.args;
  if (args.only_if_skipped != nullptr && *args.only_if_skipped != 0) return;
  for_job_packs<T>(turn, job.is_wide, job.count, args.out.cols,
                   [&]<class P>(P /*pack*/, Index row, Index col) {
                     const Index from = job.from_rows == nullptr ? row : job.from_rows[row];
                     P result(from < 0 ? 0 : args.factor);
                     if (args.x.data != nullptr && from >= 0) {
                       result = result * load<P>(args.x, from, col);
                     }
                     if (args.addend.data != nullptr) {
                       result = result + load<P>(args.addend, row, col);
                     }
                     store(args.out, job.to_rows == nullptr ? row : job.to_rows[row], col, result);
                   });
}

void move_rows(CudaStream& stream, const kernels::ScaleAdd& args, const Index* from_rows = nullptr,
               const Index* to_rows = nullptr) {
  const bool is_wide = are_wide({args.out, args.x, args.addend});
  const ConstView moved = to_rows == nullptr ? args.out : args.x;
  with_real_type(args.out.dtype, [&]<class T>() {
    submit(stream, move_kernel<T>, Move{args, moved.rows, from_rows, to_rows, is_wide},
           blocks_for_packs(moved, is_wide), {args.x, args.addend}, {args.out});
  });
}

// Views without gaps become one row each, so that an odd width still moves in wide packs.
void scale_add(CudaStream& stream, const kernels::ScaleAdd& args) {
  if (args.out.dtype == DType::kFloat64 && args.x.data == nullptr && args.addend.data == nullptr &&
      std::bit_cast<Index>(args.factor) == 0) {
    // Zeros have the same bytes in float32, whose launches these can then join.
    kernels::ScaleAdd halves = args;
    halves.out = {args.out.data, DType::kFloat32, args.out.rows, 2 * args.out.cols,
                  2 * args.out.stride};
    return move_rows(stream, halves);
  }
  const auto has_gaps = [](ConstView view) { return view.stride != view.cols; };
  if (has_gaps(args.x) || has_gaps(args.addend) || has_gaps(args.out)) {
    return move_rows(stream, args);
  }
  move_rows(stream, {as_one_row(args.x), args.factor, as_one_row(args.addend), as_one_row(args.out),
                     args.only_if_skipped});
}

void gather_rows(CudaStream& stream, const kernels::GatherRows& args) {
  move_rows(stream, {args.source, args.scale, {}, args.out, args.only_if_skipped}, args.rows);
}

void scatter_rows(CudaStream& stream, const kernels::ScatterRows& args) {
  if (args.source.rows == 0) return;
  move_rows(stream, kernels::copy(args.source, args.out), nullptr, args.rows);
}

using OneFloat = Pack<float, 1>;

__global__ void unpack_rows_kernel(kernels::UnpackRows args) {
  if (args.only_if_skipped != nullptr && *args.only_if_skipped != 0) return;
  for_own_packs<OneFloat>(args.out.rows, args.out.cols, [&](Index row, Index col) {
    const Index from = args.rows[row];
    const std::uint32_t word = from < 0 ? 0 : element<std::uint32_t>(args.source, from, col / 2);
    element<float>(args.out, row, col) =
        static_cast<float>(args.scale) * kernels::unpack(word, col);
  });
}

void unpack_rows(CudaStream& stream, const kernels::UnpackRows& args) {
  launch(stream, unpack_rows_kernel, pack_grid<OneFloat>(args.out.rows, args.out.cols), args);
}

__global__ void pack_rows_kernel(kernels::PackRows args) {
  const ConstView& source = args.source;
  for_own_packs<OneFloat>(source.rows, args.out.cols, [&](Index row, Index pair) {
    const float odd = 2 * pair + 1 < source.cols ? element<float>(source, row, 2 * pair + 1) : 0;
    element<std::uint32_t>(args.out, args.rows[row], pair) =
        kernels::pack(element<float>(source, row, 2 * pair), odd,
                      args.row_keys[row].column_bits(static_cast<std::uint32_t>(pair)));
  });
}

void pack_rows(CudaStream& stream, const kernels::PackRows& args) {
  launch(stream, pack_rows_kernel, pack_grid<OneFloat>(args.source.rows, args.out.cols), args);
}

template <class P>
__global__ void merge_rows_kernel(kernels::MergeRows args) {
  for_own_packs<P>(args.out.rows, args.out.cols, [&](Index row, Index col) {
    P sum(0);
    for (Index at = args.offsets[row]; at < args.offsets[row + 1]; ++at) {
      const std::uintptr_t address =
          __ldg(reinterpret_cast<const std::uintptr_t*>(args.addresses) + at);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): __ldg has no form for pointers.
      sum = sum + reinterpret_cast<const P*>(address)[col];
    }
    store(args.out, row, col, sum);
  });
}

// One element at a time, as the host cannot see how the terms are aligned.
void merge_rows(CudaStream& stream, const kernels::MergeRows& args) {
  with_real_type(args.out.dtype, [&]<class T>() {
    using P = Pack<T, 1>;
    launch(stream, merge_rows_kernel<P>, pack_grid<P>(args.out.rows, args.out.cols), args);
  });
}

}  // namespace

void add_row_kernels(KernelTable& table) {
  table.add(scale_add);
  table.add(gather_rows);
  table.add(scatter_rows);
  table.add(unpack_rows);
  table.add(pack_rows);
  table.add(merge_rows);
}

}  // namespace troupe::cuda
