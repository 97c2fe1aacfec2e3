#include "kernels/cpu/matmul_float64.h"

#include <algorithm>

#include "core/base/activity.h"
#include "kernels/cpu/eigen_view.h"

namespace troupe::cpu {
namespace {

// Eigen's order of summation depends on the shape, so the blocks do not follow the thread count.
constexpr Index kBlockRows = 64;

template <class Left>
void add_product(const Left& a, const kernels::MatMul& args, View out) {
  if (args.transpose_b) {
    as_matrix<double>(out).noalias() += a * as_matrix<double>(args.b).transpose();
  } else {
    as_matrix<double>(out).noalias() += a * as_matrix<double>(args.b);
  }
}

}  // namespace

void add_product_float64(CpuStream& stream, const kernels::MatMul& args) {
  const Index block_cost = kBlockRows * args.b.rows * args.b.cols;
  stream.pool().for_ranges(
      ceil_div(args.out.rows, kBlockRows), block_cost, [&](Index begin, Index end) {
        for (Index first = begin * kBlockRows; first < end * kBlockRows; first += kBlockRows) {
          note_progress();
          const View out = args.out.slice_rows(first, std::min(kBlockRows, args.out.rows - first));
          if (args.transpose_a) {
            add_product(as_matrix<double>(args.a.slice_cols(first, out.rows)).transpose(), args,
                        out);
          } else {
            add_product(as_matrix<double>(args.a.slice_rows(first, out.rows)), args, out);
          }
        }
      });
}

}  // namespace troupe::cpu
