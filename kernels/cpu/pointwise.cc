#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/math/activations.inl.h"
#include "kernels/math/formulas.inl.h"

/// Applies a formula to some columns of a row. With `kIsUsual` they are whole packs and the
/// activations are the default ones, which leaves a body without branches.
template <class F, class T, bool kIsUsual, std::size_t... kIn, std::size_t... kOut>
HWY_FLATTEN void apply_to_row(const kernels::Pointwise& args, Index row, Index first, Index end,
                              std::index_sequence<kIn...> /*inputs*/,
                              std::index_sequence<kOut...> /*outputs*/) {
  // Local copies, or every store would make the compiler read them again.
  const FormulaOptions options =
      kIsUsual ? FormulaOptions{.scalar = args.options.scalar,
                                .candidate_second = args.options.candidate_second}
               : args.options;
  [[maybe_unused]] const std::array<const T*, F::kInputs> in{
      args.inputs[kIn].template row<T>(row)...};
  const std::array<T*, F::kOutputs> out{args.outputs[kOut].template row<T>(row)...};
  for (Index col = first; col < end; col += Pack<T>::kLanes) {
    if constexpr (kIsUsual && F::kInputs > 2) {
      // A cell's operands are too many, and its rows too short, for the processor to follow.
      (__builtin_prefetch(in[kIn] + args.inputs[kIn].stride + col), ...);
      (__builtin_prefetch(out[kOut] + args.outputs[kOut].stride + col, 1), ...);
    }
    const Index count = kIsUsual ? Pack<T>::kLanes : end - col;
    const Operands<Pack<T>, F::kInputs> operands{Pack<T>::load(in[kIn] + col, count)...};
    const auto results = F::apply(operands, options);
    (results[kOut].store(out[kOut] + col, count), ...);
  }
}

void pointwise(CpuStream& stream, const kernels::Pointwise& args) {
  const View& out = args.outputs[0];
  if (args.formula == Formula::kConstant && std::bit_cast<Index>(args.options.scalar) == 0 &&
      out.stride == out.cols) {
    // The C library writes whole cache lines without first fetching them.
    return stream.pool().for_ranges(out.rows, out.cols / 2, [&](Index begin, Index end) HWY_ATTR {
      const View rows = out.slice_rows(begin, end - begin);
      std::fill_n(rows.data, rows.bytes(), std::byte{});
    });
  }
  const FormulaOptions usual;
  const bool is_usual = out.dtype == DType::kFloat32 &&
                        args.options.activation == usual.activation &&
                        args.options.gate == usual.gate;
  const Index usual_cols = is_usual ? out.cols - out.cols % Pack<float>::kLanes : 0;
  with_formula(args.formula, [&]<class F>(F /*formula*/) HWY_ATTR {
    const auto row_cost = out.cols * static_cast<Index>(F::kInputs + F::kOutputs) / 2;
    for_rows(stream, out.dtype, out.rows, row_cost, [&]<class T>(Index row) HWY_ATTR {
      constexpr auto kInputs = std::make_index_sequence<F::kInputs>();
      constexpr auto kOutputs = std::make_index_sequence<F::kOutputs>();
      if constexpr (std::is_same_v<T, float>) {
        apply_to_row<F, T, true>(args, row, 0, usual_cols, kInputs, kOutputs);
      }
      if (usual_cols == out.cols) return;
      apply_to_row<F, T, false>(args, row, usual_cols, out.cols, kInputs, kOutputs);
    });
  });
}

void add_kernels(KernelTable& table) { table.add(pointwise); }

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_pointwise_kernels)
