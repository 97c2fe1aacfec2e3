#pragma once

// The values that CUDA kernels compute with, and the way from a view to them.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>

#include "kernels/cuda/wide_packs.h"
#include "kernels/expr/primitive.h"
#include "kernels/kernels.h"

#define TROUPE_MATH __device__ __forceinline__

namespace troupe::cuda {

/// Neighbours in a row, which one thread moves with one instruction. It has the operators that
/// kernels/math is written in.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  using Element = T;
  static constexpr int kLanes = kCount;

  Pack() = default;
  template <class Number>
  TROUPE_MATH explicit Pack(Number value) {
    for (T& lane : lanes) lane = static_cast<T>(value);
  }

  /// The pack of value_of(0), value_of(1), ...
  template <class ValueOf>
  TROUPE_MATH static Pack of(const ValueOf& value_of) {
    Pack pack;
#pragma unroll
    for (int at = 0; at < kLanes; ++at) pack.lanes[at] = value_of(at);
    return pack;
  }

  TROUPE_MATH T operator[](int at) const { return lanes[at]; }

  [[nodiscard]] TROUPE_MATH T sum() const {
    T total = lanes[0];
    for (int at = 1; at < kLanes; ++at) total += lanes[at];
    return total;
  }

  // clang-format off
  TROUPE_MATH Pack operator-() const { return of([&](int at) { return -lanes[at]; }); }
  TROUPE_MATH Pack operator+(Pack b) const { return of([&](int at) { return lanes[at] + b[at]; }); }
  TROUPE_MATH Pack operator-(Pack b) const { return of([&](int at) { return lanes[at] - b[at]; }); }
  TROUPE_MATH Pack operator*(Pack b) const { return of([&](int at) { return lanes[at] * b[at]; }); }
  TROUPE_MATH Pack operator/(Pack b) const { return of([&](int at) { return lanes[at] / b[at]; }); }
  // clang-format on
  TROUPE_MATH Pack<bool, kCount> operator<(Pack b) const {
    return Pack<bool, kCount>::of([&](int at) { return lanes[at] < b[at]; });
  }

  T lanes[kCount];  // NOLINT(modernize-avoid-c-arrays): std::array's checks cannot run on a GPU.
};

template <class P>
TROUPE_MATH P select(Pack<bool, P::kLanes> mask, P yes, P no) {
  return P::of([&](int at) { return mask[at] ? yes[at] : no[at]; });
}

template <class P>
TROUPE_MATH P exp(P x) {
  return P::of([&](int at) { return std::exp(x[at]); });
}

template <class P>
TROUPE_MATH P sqrt(P x) {
  return P::of([&](int at) { return std::sqrt(x[at]); });
}

template <class P>
TROUPE_MATH P log(P x) {
  return P::of([&](int at) { return std::log(x[at]); });
}

template <class P>
TROUPE_MATH P erf(P x) {
  return P::of([&](int at) { return std::erf(x[at]); });
}

/// NaN if either is.
template <class T>
TROUPE_MATH T larger(T a, T b) {
  return a < b || std::isnan(b) ? b : a;
}

template <class P>
TROUPE_MATH P max(P a, P b) {
  return P::of([&](int at) { return larger(a[at], b[at]); });
}

template <class T>
TROUPE_MATH T lowest() {
  return -std::numeric_limits<T>::infinity();
}

/// The element of a view, or the pack that starts there.
template <class V, class T = V, class Byte>
TROUPE_MATH auto& element(const BasicView<Byte>& view, Index row, Index col = 0) {
  using Result = std::conditional_t<std::is_const_v<Byte>, const V, V>;
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(view.data));  // nvcc cannot tell that of a listed job's views.
#endif
  return *reinterpret_cast<Result*>(view.data + (row * view.stride + col) * Index{sizeof(T)});
}

template <class P, class Byte>
TROUPE_MATH P load(const BasicView<Byte>& view, Index row, Index col) {
  return element<P, typename P::Element>(view, row, col);
}

template <class P>
TROUPE_MATH void store(const View& view, Index row, Index col, P pack) {
  element<P, typename P::Element>(view, row, col) = pack;
}

using WidePack = Pack<float, kWideLanes>;

/// Calls body(P()) with the widest pack P that suits. float64, which is there for checks, goes one
/// element at a time.
template <class Body>
void with_pack(DType dtype, bool may_be_wide, const Body& body) {
  if (dtype == DType::kFloat32 && may_be_wide) return body(WidePack());
  with_real_type(dtype, [&]<class T>() { body(Pack<T, 1>()); });
}

/// The same, for the dtype of the first view.
template <class Body>
void with_pack(std::initializer_list<ConstView> views, const Body& body) {
  with_pack(views.begin()->dtype, std::ranges::all_of(views, takes_wide_packs), body);
}

}  // namespace troupe::cuda
