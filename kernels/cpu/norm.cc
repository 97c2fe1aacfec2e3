// Plain C++, so that an exact sum's terms do not depend on the processor's vector width.

#include "kernels/norm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/exact_sum.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/registration.h"

namespace troupe::cpu {
namespace {

// Several running sums, because the compiler may not reorder one.
template <class T>
double squares_of(std::span<const T> row) {
  std::array<double, 8> sums{};
  for (; row.size() >= sums.size(); row = row.subspan(sums.size())) {
    for (std::size_t at = 0; at < sums.size(); ++at) sums[at] += double{row[at]} * row[at];
  }
  for (const double value : row) sums.front() += value * value;
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void exact_squares(CpuStream& /*stream*/, const kernels::ExactSquares& args) {
  ExactSum sum;
  for (const ConstView& rows : args.matrices) {
    with_real_type(rows.dtype, [&]<class T>() {
      for (Index row = 0; row < rows.rows; ++row) {
        sum.add(squares_of(std::span(rows.row<T>(row), rows.cols)));
      }
    });
  }
  std::ranges::copy(sum.digits(), args.digits.row<double>(0));
}

void clip_factor(CpuStream& /*stream*/, const kernels::ClipFactor& args) {
  const std::span sums(args.sums.row<double>(0), args.sums.cols);
  if (sums.size() > 2) {
    ExactSum::Digits digits{};
    std::ranges::copy(sums.subspan(2), digits.begin());
    sums[1] = ExactSum(digits).value();
  }
  const GradientSummary summary =
      summarize_gradient(sums[0], args.terms, std::sqrt(sums[1]), args.clip_norm);
  *args.factor.row<double>(0) = summary.finite ? summary.scale : 0;
}

}  // namespace

void add_norm_kernels(KernelTable& table) {
  table.add(exact_squares);
  table.add(clip_factor);
}

}  // namespace troupe::cpu
