#include "kernels/pairwise_dots.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pairwise_dots.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

void pairwise_dots(CpuStream& stream, const kernels::PairwiseDots& args) {
  const Index dim = args.dim;
  for_rows(stream, args.x.dtype, args.x.rows, args.out.cols * dim,
           [=]<class T>(Index row) HWY_ATTR {
             const T* x = args.x.row<T>(row);
             T* out = args.out.row<T>(row);
             for (Index one = dim; one < args.x.cols; one += dim) {
               for (Index other = 0; other < one; other += dim) {
                 *out++ = dot(x + one, x + other, dim);
               }
             }
           });
}

void pairwise_dots_gradient(CpuStream& stream, const kernels::PairwiseDotsGradient& args) {
  const Index dim = args.dim;
  const Index vectors = args.x.cols / dim;
  for_rows(stream, args.x.dtype, args.x.rows, vectors * args.x.cols,
           [=]<class T>(Index row) HWY_ATTR {
             const T* x = args.x.row<T>(row);
             const T* d_out = args.d_out.row<T>(row);
             for (Index one = 0; one < vectors; ++one) {
               for_packs_quickly<T>(dim, [&](Index col, Index count) HWY_ATTR {
                 Pack<T> sum;
                 for (Index other = 0; other < vectors; ++other) {
                   if (other == one) continue;
                   sum = sum + Pack<T>(d_out[kernels::column_of_pair(one, other)]) *
                                   Pack<T>::load(x + other * dim + col, count);
                 }
                 sum.store(args.d_x.row<T>(row) + one * dim + col, count);
               });
             }
           });
}

void add_kernels(KernelTable& table) {
  table.add(pairwise_dots);
  table.add(pairwise_dots_gradient);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_pairwise_dot_kernels)
