#include "dist/shard/gradient_squares.h"

#include <array>
#include <numeric>
#include <vector>

#include "kernels/kernels.h"

namespace troupe {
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

}  // namespace

void GradientSquares::add(ConstView rows) {
  if (!is_exact_) {
    return stream_.launch(kernels::AddUp{.x = rows, .total = on_device_, .squares = true});
  }
  std::vector<std::byte> copy;
  if (!stream_.device().is_host()) {
    copy.resize(rows.bytes());
    stream_.download(rows, copy.data());
    rows = {copy.data(), rows.dtype, rows.rows, rows.cols, rows.cols};
  }
  with_real_type(rows.dtype, [&]<class T>() {
    for (Index row = 0; row < rows.rows; ++row) {
      exact_sum_.add(squares_of(std::span(rows.row<T>(row), rows.cols)));
    }
  });
}

}  // namespace troupe
