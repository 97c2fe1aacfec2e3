#include <cmath>

#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/eigen_view.h"
#include "kernels/cpu/registration.h"
#include "kernels/kernels.h"

namespace troupe::cpu {
namespace {

void normalize(CpuStream& stream, const kernels::Normalize& args) {
  with_real_type(args.x.dtype, [&]<class T>() {
    const auto x = as_matrix<T>(args.x);
    auto out = as_matrix<T>(args.out);
    stream.pool().for_ranges(x.rows(), 3 * x.cols(), [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        out.row(row) = x.row(row).array() - x.row(row).mean();
        const T variance = out.row(row).array().square().mean();
        const T inverse_deviation = 1 / std::sqrt(variance + static_cast<T>(args.epsilon));
        out.row(row) *= inverse_deviation;
        *args.inverse_deviation.row<T>(row) = inverse_deviation;
      }
    });
  });
}

void normalize_gradient(CpuStream& stream, const kernels::NormalizeGradient& args) {
  with_real_type(args.out.dtype, [&]<class T>() {
    const auto d_out = as_matrix<T>(args.d_out);
    const auto out = as_matrix<T>(args.out);
    auto d_x = as_matrix<T>(args.d_x);
    stream.pool().for_ranges(out.rows(), 3 * out.cols(), [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        const auto d_y = d_out.row(row).array();
        const auto y = out.row(row).array();
        d_x.row(row) =
            (d_y - d_y.mean() - y * (d_y * y).mean()) * *args.inverse_deviation.row<T>(row);
      }
    });
  });
}

}  // namespace

void add_normalize_kernels(KernelTable& table) {
  table.add(normalize);
  table.add(normalize_gradient);
}

}  // namespace troupe::cpu
