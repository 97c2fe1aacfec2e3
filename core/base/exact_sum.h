#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace troupe {

/// Adds numbers with no rounding, so their order does not matter. It is one long fixed-point number
/// over the whole range of a double.
class ExactSum {
 public:
  /// Whole numbers in base 2^32, the lowest first and the highest with the sign, and last a count
  /// of terms that were not finite. Adding two sums' digits, as doubles, adds the sums.
  using Digits = std::array<double, 69>;

  static constexpr int kDigitBits = 32;
  static constexpr std::uint64_t kDigitMask = 0xffff'ffff;
  static constexpr int kLowestPower = -1074;  ///< Of 2, that the lowest digit counts.

  /// Calls add(place, digit) for the three digits of a finite term that is not negative.
  template <class Add>
  static constexpr void split(double term, const Add& add) {
    constexpr int kFractionBits = 52;
    // The term is `whole` times 2 to the power of `shift + kLowestPower`.
    const auto bits = std::bit_cast<std::uint64_t>(term);
    const std::uint64_t shift = std::max<std::uint64_t>(bits >> kFractionBits, 1) - 1;
    const std::uint64_t whole = bits - (shift << kFractionBits);
    const std::uint64_t high = whole >> (kDigitBits - shift % kDigitBits);
    add(shift / kDigitBits, (whole << shift % kDigitBits) & kDigitMask);
    add(shift / kDigitBits + 1, high & kDigitMask);
    add(shift / kDigitBits + 2, high >> kDigitBits);
  }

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
