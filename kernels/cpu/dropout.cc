#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dropout.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

void dropout(CpuStream& stream, const kernels::Dropout& args) {
  const auto dropped_below = static_cast<std::uint32_t>(args.rate * 0x1p32);
  const auto cols = static_cast<std::uint32_t>(args.x.cols);
  for_rows(stream, args.x.dtype, args.x.rows, cols, [=]<class T>(Index row) HWY_ATTR {
    const RandomKey key = args.key.with(args.row_keys[row].bits());
    const auto gain = static_cast<T>(1 / (1 - args.rate));
    const T* in = args.x.row<T>(row);
    T* out = args.out.row<T>(row);
    // A plain loop, which the compiler vectorises for this instruction set.
    for (std::uint32_t col = 0; col < cols; ++col) {
      out[col] = in[col] * gain * static_cast<T>(key.column_bits(col) >= dropped_below);
    }
  });
}

void add_kernels(KernelTable& table) { table.add(dropout); }

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_dropout_kernels)
