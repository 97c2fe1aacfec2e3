#include "kernels/layer_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/layer_norm.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// A row of x, as the norm sees it.
template <class T>
struct Standardized {
  const T* x;
  T mean;
  T inverse_deviation;

  /// The lanes from `count` on are zeros.
  [[nodiscard]] HWY_INLINE Pack<T> at(Index col, Index count) const {
    return (Pack<T>::load(x + col, count, mean) - Pack<T>(mean)) * Pack<T>(inverse_deviation);
  }
};

template <class T>
Standardized<T> standardized(const ConstView& x, const ConstView& moments, Index row) {
  return {x.row<T>(row), moments.row<T>(row)[0], moments.row<T>(row)[1]};
}

template <class T>
HWY_INLINE Standardized<T> standardize(const T* x, Index cols, bool centers, double epsilon) {
  const auto width = static_cast<T>(cols);
  Standardized<T> y{x, centers ? sum_of(x, cols) / width : 0, 1};
  const T squares = sum_over_packs<T>(
      cols, [&](Index col, Index count) HWY_ATTR { return y.at(col, count) * y.at(col, count); });
  y.inverse_deviation = 1 / std::sqrt(squares / width + static_cast<T>(epsilon));
  return y;
}

/// From the gradient by the standardized row y, as packs d_y(column, count), to that by x.
template <class T, class Gradient, class Row>
HWY_INLINE void pass_back(const Gradient& d_y, const Row& y, T inverse_deviation, bool centers,
                          std::span<T> d_x) {
  const Index cols = std::ssize(d_x);
  const auto width = static_cast<T>(cols);
  const T mean = centers ? sum_over_packs<T>(cols, d_y) / width : 0;
  const T along_y = sum_over_packs<T>(
      cols, [&](Index col, Index count) HWY_ATTR { return d_y(col, count) * y(col, count); });
  for_packs_quickly<T>(cols, [=](Index col, Index count) HWY_ATTR {
    const Pack<T> rest = d_y(col, count) - Pack<T>(mean) - y(col, count) * Pack<T>(along_y / width);
    (rest * Pack<T>(inverse_deviation)).store(d_x.data() + col, count);
  });
}

void normalize(CpuStream& stream, const kernels::Normalize& args) {
  const Index cols = args.x.cols;
  for_rows(stream, args.x.dtype, args.x.rows, 3 * cols, [&]<class T>(Index row) HWY_ATTR {
    const Standardized<T> y = standardize(args.x.row<T>(row), cols, /*centers=*/true, args.epsilon);
    *args.inverse_deviation.row<T>(row) = y.inverse_deviation;
    T* out = args.out.row<T>(row);
    for_packs_quickly<T>(
        cols, [=](Index col, Index count) HWY_ATTR { y.at(col, count).store(out + col, count); });
  });
}

void normalize_gradient(CpuStream& stream, const kernels::NormalizeGradient& args) {
  const Index cols = args.out.cols;
  for_rows(stream, args.out.dtype, args.out.rows, 3 * cols, [&]<class T>(Index row) HWY_ATTR {
    const auto packs_of = [](const T* values) {
      return [=](Index col, Index count) HWY_ATTR { return Pack<T>::load(values + col, count); };
    };
    pass_back(packs_of(args.d_out.row<T>(row)), packs_of(args.out.row<T>(row)),
              *args.inverse_deviation.row<T>(row), /*centers=*/true,
              std::span(args.d_x.row<T>(row), cols));
  });
}

void layer_norm(CpuStream& stream, const kernels::LayerNorm& args) {
  const Index cols = args.x.cols;
  for_rows(stream, args.x.dtype, args.x.rows, 3 * cols, [&]<class T>(Index row) HWY_ATTR {
    const Standardized<T> y = standardize(args.x.row<T>(row), cols, args.centers, args.epsilon);
    args.moments.row<T>(row)[0] = y.mean;
    args.moments.row<T>(row)[1] = y.inverse_deviation;

    const T* weight = args.weight.row<T>(0);
    const T* bias = args.bias.row<T>(0);
    T* out = args.out.row<T>(row);
    for_packs_quickly<T>(cols, [=](Index col, Index count) HWY_ATTR {
      const Pack<T> shift = bias == nullptr ? Pack<T>() : Pack<T>::load(bias + col, count);
      (y.at(col, count) * Pack<T>::load(weight + col, count) + shift).store(out + col, count);
    });
  });
}

void layer_norm_gradient(CpuStream& stream, const kernels::LayerNormGradient& args) {
  const Index cols = args.x.cols;
  for_rows(stream, args.x.dtype, args.x.rows, 3 * cols, [&]<class T>(Index row) HWY_ATTR {
    const Standardized<T> y = standardized<T>(args.x, args.moments, row);
    const T* weight = args.weight.row<T>(0);
    const T* d_out = args.d_out.row<T>(row);
    const auto d_y = [=](Index col, Index count) HWY_ATTR {
      return Pack<T>::load(d_out + col, count) * Pack<T>::load(weight + col, count);
    };
    pass_back(
        d_y, [=](Index col, Index count) HWY_ATTR { return y.at(col, count); }, y.inverse_deviation,
        args.centers, std::span(args.d_x.row<T>(row), cols));
  });
}

template <class T>
void sum_columns(const kernels::LayerNormWeightGradient& args, Index first, Index cols) {
  T* d_weight = args.d_weight.row<T>(0) + first;
  T* d_bias = args.d_bias.row<T>(0) + first;
  std::fill_n(d_weight, cols, T{0});
  std::fill_n(d_bias, cols, T{0});
  for (Index row = 0; row < args.x.rows; ++row) {
    const Standardized<T> y = standardized<T>(args.x.slice_cols(first, cols), args.moments, row);
    const T* d_out = args.d_out.row<T>(row) + first;
    for_packs_quickly<T>(cols, [=](Index col, Index count) HWY_ATTR {
      const Pack<T> d = Pack<T>::load(d_out + col, count);
      (Pack<T>::load(d_weight + col, count) + d * y.at(col, count)).store(d_weight + col, count);
      (Pack<T>::load(d_bias + col, count) + d).store(d_bias + col, count);
    });
  }
}

// Threads share out the columns, so that each sum is taken in order of row.
void layer_norm_weight_gradient(CpuStream& stream, const kernels::LayerNormWeightGradient& args) {
  constexpr Index kStripe = 64;
  const Index cols = args.x.cols;
  with_real_type(args.x.dtype, [&]<class T>() HWY_ATTR {
    const auto sum = [&](Index begin, Index end) HWY_ATTR {
      sum_columns<T>(args, begin * kStripe, std::min(end * kStripe, cols) - begin * kStripe);
    };
    stream.pool().for_ranges(ceil_div(cols, kStripe), 2 * kStripe * args.x.rows, sum);
  });
}

void add_kernels(KernelTable& table) {
  table.add(normalize);
  table.add(normalize_gradient);
  table.add(layer_norm);
  table.add(layer_norm_gradient);
  table.add(layer_norm_weight_gradient);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_layer_norm_kernels)
