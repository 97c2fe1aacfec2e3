// The vector type that CPU kernels compute with. Highway compiles a kernel's file once for each
// instruction set, and this guard lets the header in once each time.
#if defined(TROUPE_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_SIMD_INL_H
#undef TROUPE_SIMD_INL_H
#else
#define TROUPE_SIMD_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <span>

#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/registration.h"
#include "kernels/expr/primitive.h"
#include "kernels/kernels.h"

#define TROUPE_MATH HWY_INLINE

// Ends a kernel's file. On Highway's last pass over it, defines `name` to call the `add_kernels` of
// the best instruction set that the processor has.
#undef TROUPE_EXPORT_KERNELS
#if HWY_ONCE
#define TROUPE_EXPORT_KERNELS(name)                                           \
  namespace troupe::cpu {                                                     \
  HWY_EXPORT(add_kernels);                                                    \
  void name(KernelTable& table) { HWY_DYNAMIC_DISPATCH(add_kernels)(table); } \
  }
#else
#define TROUPE_EXPORT_KERNELS(name)
#endif

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// One register of T, with the operators that kernels/math is written in.
template <class T>
struct Pack {
  using Tag = hn::ScalableTag<T>;
  static constexpr Index kLanes = hn::MaxLanes(Tag());

  HWY_INLINE Pack() : raw(hn::Zero(Tag())) {}
  HWY_INLINE explicit Pack(double value) : raw(hn::Set(Tag(), static_cast<T>(value))) {}
  HWY_INLINE explicit Pack(hn::Vec<Tag> vector) : raw(vector) {}

  /// Lanes from `count` on are not read, and hold `padding`.
  HWY_INLINE static Pack load(const T* from, Index count = kLanes, T padding = 0) {
    if (HWY_LIKELY(count >= kLanes)) return Pack(hn::LoadU(Tag(), from));
    if constexpr (kMasksMemory) {
      const auto mask = hn::FirstN(Tag(), std::max<Index>(count, 0));
      return Pack(hn::IfThenElse(mask, hn::MaskedLoad(mask, Tag(), from), hn::Set(Tag(), padding)));
    }
    std::array<T, kLanes> lanes;
    lanes.fill(padding);
    copy_tail(from, count, lanes.data());
    return Pack(hn::LoadU(Tag(), lanes.data()));
  }

  HWY_INLINE void store(T* to, Index count = kLanes) const {
    if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(raw, Tag(), to);
    if constexpr (kMasksMemory) {
      return hn::BlendedStore(raw, hn::FirstN(Tag(), std::max<Index>(count, 0)), Tag(), to);
    }
    std::array<T, kLanes> lanes;
    hn::StoreU(raw, Tag(), lanes.data());
    copy_tail(lanes.data(), count, to);
  }

  [[nodiscard]] HWY_INLINE T sum() const { return hn::GetLane(hn::SumOfLanes(Tag(), raw)); }
  [[nodiscard]] HWY_INLINE T max() const { return hn::GetLane(hn::MaxOfLanes(Tag(), raw)); }

  HWY_INLINE Pack operator-() const { return Pack(hn::Neg(raw)); }
  HWY_INLINE Pack operator+(Pack other) const { return Pack(hn::Add(raw, other.raw)); }
  HWY_INLINE Pack operator-(Pack other) const { return Pack(hn::Sub(raw, other.raw)); }
  HWY_INLINE Pack operator*(Pack other) const { return Pack(hn::Mul(raw, other.raw)); }
  HWY_INLINE Pack operator/(Pack other) const { return Pack(hn::Div(raw, other.raw)); }
  HWY_INLINE hn::Mask<Tag> operator<(Pack other) const { return hn::Lt(raw, other.raw); }

  hn::Vec<Tag> raw;

 private:
  /// Whether a lane that a mask leaves out is never touched.
  static constexpr bool kMasksMemory = HWY_MEM_OPS_MIGHT_FAULT == 0;

  HWY_NOINLINE static void copy_tail(const T* from, Index count, T* to) {
    std::copy_n(from, count, to);
  }
};

template <class T, class Mask>
HWY_INLINE Pack<T> select(Mask mask, Pack<T> yes, Pack<T> no) {
  return Pack<T>(hn::IfThenElse(mask, yes.raw, no.raw));
}

/// NaN if either is.
template <class T>
HWY_INLINE Pack<T> max(Pack<T> a, Pack<T> b) {
  return select(hn::Or(a < b, hn::IsNaN(b.raw)), b, a);
}

template <class T>
HWY_INLINE Pack<T> sqrt(Pack<T> x) {
  return Pack<T>(hn::Sqrt(x.raw));
}

// Both saturate rather than overflow. Highway's Exp alone gives 0 for large arguments and for NaN.

HWY_INLINE Pack<double> exp(Pack<double> x) {
  const Pack<double> power(hn::Exp(Pack<double>::Tag(), hn::Min(x.raw, Pack<double>(706).raw)));
  return select(hn::IsNaN(x.raw), x, power);
}

/// It is within 2e-7 of the result, in half the instructions of Highway's, and never subnormal.
HWY_INLINE Pack<float> exp(Pack<float> x) {
  using Floats = Pack<float>;
  const auto multiply_add = [](Floats a, Floats b, Floats c)
                                HWY_ATTR { return Floats(hn::MulAdd(a.raw, b.raw, c.raw)); };
  const Floats limit(87);
  x = select(limit < x, limit, x);
  // x = n ln 2 + rest. Adding the shift rounds n, and leaves the exponent of 2^n in the low bits.
  const Floats shift(0x1.8p23 + 127);
  const Floats shifted = multiply_add(x, Floats(std::numbers::log2e), shift);
  const Floats n = shifted - shift;
  constexpr double kShortLn2 = 355.0 / 512;  // Its product with n is exact.
  const Floats rest = multiply_add(n, Floats(kShortLn2 - std::numbers::ln2),
                                   multiply_add(n, Floats(-kShortLn2), x));
  // A least-squares fit of the relative error, for rests within ln 2 / 2 of zero.
  Floats power(0.00137514079);
  for (const double coefficient :
       {0.00836891634, 0.0416695331, 0.166665185, 0.499999886, 1.0, 1.0}) {
    power = multiply_add(power, rest, Floats(coefficient));
  }
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats::Tag>(), shifted.raw);
  power = power * Floats(hn::BitCast(Floats::Tag(), hn::ShiftLeft<23>(bits)));
  return Floats(hn::IfThenZeroElse(x < -limit, power.raw));
}

template <class T>
HWY_INLINE Pack<T> log(Pack<T> x) {
  // Highway's is for positive, finite numbers.
  const Pack<T> zero;
  const Pack<T> infinity(std::numeric_limits<double>::infinity());
  const Pack<T> finite(hn::Log(typename Pack<T>::Tag(), x.raw));
  return select(zero < x, select(x < infinity, finite, x), sqrt(x) - infinity);
}

HWY_INLINE Pack<double> erf(Pack<double> x) {
  std::array<double, Pack<double>::kLanes> lanes;
  x.store(lanes.data());
  for (double& lane : lanes) lane = std::erf(lane);
  return Pack<double>::load(lanes.data());
}

/// Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of the result.
HWY_INLINE Pack<float> erf(Pack<float> x) {
  using Floats = Pack<float>;
  const Floats t = Floats(1) / (Floats(1) + Floats(0.3275911) * Floats(hn::Abs(x.raw)));
  Floats sum;
  for (const double coefficient :
       {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592}) {
    sum = (sum + Floats(coefficient)) * t;
  }
  return Floats(hn::CopySign((Floats(1) - sum * exp(-(x * x))).raw, x.raw));
}

/// Calls body(column, count) for each pack of a row; count is what remains of the row from there.
template <class T, class Body>
HWY_INLINE void for_packs(Index cols, const Body& body) {
  for (Index col = 0; col < cols; col += Pack<T>::kLanes) body(col, cols - col);
}

/// The same for a short body, which is compiled twice so that whole packs need no test of the
/// count.
template <class T, class Body>
HWY_INLINE void for_packs_quickly(Index cols, const Body& body) {
  Index col = 0;
  for (; col + Pack<T>::kLanes <= cols; col += Pack<T>::kLanes) body(col, Pack<T>::kLanes);
  if (col < cols) body(col, cols - col);
}

inline constexpr Index kCacheLine = 64;

/// Rows that are looked up at random are asked for this far ahead, or each would wait for memory.
inline constexpr Index kRowsAhead = 12;

/// Asks for the start of a row. The processor follows a longer one by itself.
template <class T, class Byte>
HWY_INLINE void prefetch_row(const BasicView<Byte>& matrix, Index row) {
  constexpr Index kInLine = kCacheLine / sizeof(T);
  const T* values = matrix.template row<T>(row);
  for (Index col = 0; col < std::min(matrix.cols, 4 * kInLine); col += kInLine) {
    __builtin_prefetch(values + col);
  }
}

/// The sum of term(column, count) over a row's packs, whose lanes from `count` on must be zero.
template <class T, class Term>
HWY_FLATTEN T sum_over_packs(Index cols, const Term& term) {
  // Four sums, so that no addition waits for the one before.
  constexpr Index kLanes = Pack<T>::kLanes;
  Pack<T> first;
  Pack<T> second;
  Pack<T> third;
  Pack<T> fourth;
  Index col = 0;
  for (; col + 4 * kLanes <= cols; col += 4 * kLanes) {
    first = first + term(col, kLanes);
    second = second + term(col + kLanes, kLanes);
    third = third + term(col + 2 * kLanes, kLanes);
    fourth = fourth + term(col + 3 * kLanes, kLanes);
  }
  for (; col < cols; col += kLanes) first = first + term(col, cols - col);
  return ((first + second) + (third + fourth)).sum();
}

template <class T>
HWY_INLINE T dot(const T* a, const T* b, Index cols) {
  return sum_over_packs<T>(cols, [&](Index col, Index count) HWY_ATTR {
    return Pack<T>::load(a + col, count) * Pack<T>::load(b + col, count);
  });
}

template <class T>
HWY_INLINE T sum_of(const T* values, Index cols) {
  return sum_over_packs<T>(
      cols, [&](Index col, Index count) HWY_ATTR { return Pack<T>::load(values + col, count); });
}

/// to += from
template <class T>
HWY_INLINE void add_row(const T* from, Index cols, T* to) {
  for_packs_quickly<T>(cols, [&](Index col, Index count) HWY_ATTR {
    (Pack<T>::load(to + col, count) + Pack<T>::load(from + col, count)).store(to + col, count);
  });
}

/// to = from * factor
template <class T>
HWY_INLINE void scale_row(const T* from, Index cols, double factor, T* to) {
  const Pack<T> factors(factor);
  for_packs_quickly<T>(cols, [&](Index col, Index count) HWY_ATTR {
    (Pack<T>::load(from + col, count) * factors).store(to + col, count);
  });
}

/// Calls body.operator()<T>(row) for each row, on the stream's threads, with T the type of `dtype`.
template <class Body>
void for_rows(CpuStream& stream, DType dtype, Index rows, Index row_cost, const Body& body) {
  with_real_type(dtype, [&]<class T>() HWY_ATTR {
    stream.pool().for_ranges(rows, row_cost, [&](Index begin, Index end) HWY_ATTR {
      for (Index row = begin; row < end; ++row) body.template operator()<T>(row);
    });
  });
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
