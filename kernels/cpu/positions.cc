#include "kernels/positions.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <vector>

#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/registration.h"

namespace troupe::cpu {
namespace {

// A batch has few distinct positions, so most rows are copies.
void sinusoids(CpuStream& /*stream*/, const kernels::Sinusoids& args) {
  const Index half = args.out.cols / 2;
  std::vector<double> frequencies(half);
  for (Index at = 0; at < half; ++at) {
    frequencies[at] = std::pow(args.base, -static_cast<double>(at) / static_cast<double>(half));
  }
  with_real_type(args.out.dtype, [&]<class T>() {
    std::unordered_map<Index, const T*> rows_by_position;
    for (Index row = 0; row < args.out.rows; ++row) {
      T* out = args.out.row<T>(row);
      const auto [earlier, is_new] = rows_by_position.try_emplace(args.positions[row], out);
      if (!is_new) std::copy_n(earlier->second, args.out.cols, out);
      for (Index at = 0; is_new && at < half; ++at) {
        const double angle = static_cast<double>(args.positions[row]) * frequencies[at];
        out[at] = static_cast<T>(std::sin(angle));
        out[half + at] = static_cast<T>(std::cos(angle));
      }
    }
  });
}

template <class T>
void rotate_row(const kernels::Rotate& args, Index row) {
  const Index half = args.sinusoids.cols / 2;
  const T sign = args.backward ? -1 : 1;
  const T* sines = args.sinusoids.row<T>(row);
  const T* cosines = sines + half;
  const T* x = args.x.row<T>(row);
  T* out = args.out.row<T>(row);
  for (Index head = 0; head < args.heads; ++head, x += 2 * half, out += 2 * half) {
    for (Index at = 0; at < half; ++at) {
      out[at] = x[at] * cosines[at] - x[half + at] * sines[at] * sign;
    }
    for (Index at = 0; at < half; ++at) {
      out[half + at] = x[half + at] * cosines[at] + x[at] * sines[at] * sign;
    }
  }
  std::copy_n(x, args.x.cols - args.heads * 2 * half, out);
}

void rotate(CpuStream& stream, const kernels::Rotate& args) {
  with_real_type(args.x.dtype, [&]<class T>() {
    stream.pool().for_ranges(args.x.rows, args.x.cols, [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) rotate_row<T>(args, row);
    });
  });
}

}  // namespace

void add_position_kernels(KernelTable& table) {
  table.add(sinusoids);
  table.add(rotate);
}

}  // namespace troupe::cpu
