#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/math/activations.inl.h"
#include "kernels/math/formulas.inl.h"

template <class F, class T, std::size_t... kIn, std::size_t... kOut>
HWY_FLATTEN void apply_to_row(const kernels::Pointwise& args, Index row,
                              std::index_sequence<kIn...> /*inputs*/,
                              std::index_sequence<kOut...> /*outputs*/) {
  // Local copies, or every store would make the compiler read them again.
  const FormulaOptions options = args.options;
  [[maybe_unused]] const std::array<const T*, F::kInputs> in{
      args.inputs[kIn].template row<T>(row)...};
  const std::array<T*, F::kOutputs> out{args.outputs[kOut].template row<T>(row)...};
  const auto apply = [&](Index col, Index count) HWY_ATTR {
    const Operands<Pack<T>, F::kInputs> operands{Pack<T>::load(in[kIn] + col, count)...};
    const auto results = F::apply(operands, options);
    (results[kOut].store(out[kOut] + col, count), ...);
  };
  if constexpr (F::kInputs <= 2 && std::is_same_v<T, float>) {
    for_packs_quickly<T>(args.outputs[0].cols, apply);
  } else {
    for_packs<T>(args.outputs[0].cols, apply);
  }
}

void pointwise(CpuStream& stream, const kernels::Pointwise& args) {
  const View& out = args.outputs[0];
  with_formula(args.formula, [&]<class F>(F /*formula*/) HWY_ATTR {
    const auto row_cost = out.cols * static_cast<Index>(F::kInputs + F::kOutputs) / 2;
    for_rows(stream, out.dtype, out.rows, row_cost, [&]<class T>(Index row) HWY_ATTR {
      apply_to_row<F, T>(args, row, std::make_index_sequence<F::kInputs>(),
                         std::make_index_sequence<F::kOutputs>());
    });
  });
}

void add_kernels(KernelTable& table) { table.add(pointwise); }

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_pointwise_kernels)
