#pragma once

namespace troupe::kernels {

/// Far below any real score, and finite, so that its product with zero is zero.
inline constexpr double kRuledOut = -1e30;

/// Minus infinity becomes finite. NaN stays.
template <class T>
constexpr T at_least_ruled_out(T score) {
  return score < static_cast<T>(kRuledOut) ? static_cast<T>(kRuledOut) : score;
}

/// Whether a sum of scores has a term that is ruled out. NaN is not.
template <class T>
constexpr bool is_ruled_out(T score) {
  return score < static_cast<T>(kRuledOut / 2);
}

}  // namespace troupe::kernels
