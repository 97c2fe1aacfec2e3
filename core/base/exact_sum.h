#pragma once

#include <array>
#include <cstdint>

namespace troupe {

/// Adds numbers with no rounding, so their order does not matter. It is one long fixed-point number
/// over the whole range of a double.
class ExactSum {
 public:
  /// Whole numbers in base 2^32, the lowest first and the highest with the sign, and last a count
  /// of terms that were not finite. Adding two sums' digits, as doubles, adds the sums.
  using Digits = std::array<double, 69>;

  ExactSum() = default;
  explicit ExactSum(const Digits& digits);

  /// Up to 2^31 times between two merges.
  void add(double term);
  ExactSum& operator+=(const ExactSum& other);

  [[nodiscard]] Digits digits() const;
  /// Infinity if a term was not finite.
  [[nodiscard]] double value() const;

 private:
  std::array<std::int64_t, std::tuple_size_v<Digits>> digits_{};  ///< Carries are put off.
};

}  // namespace troupe
