#include "core/base/exact_sum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace troupe {
namespace {

constexpr int kDigitBits = 32;
constexpr std::uint64_t kDigitMask = 0xffff'ffff;
constexpr int kFractionBits = 52;
constexpr int kLowestPower = -1074;

}  // namespace

ExactSum::ExactSum(const Digits& digits) {
  std::ranges::transform(digits, digits_.begin(),
                         [](double digit) { return static_cast<std::uint64_t>(digit); });
}

void ExactSum::add(double term) {
  if (!std::isfinite(term)) {
    ++digits_.back();
    return;
  }
  // The term is `whole` times 2 to the power of `shift + kLowestPower`.
  const auto bits = std::bit_cast<std::uint64_t>(std::abs(term));
  const std::uint64_t shift = std::max<std::uint64_t>(bits >> kFractionBits, 1) - 1;
  const std::uint64_t whole = bits - (shift << kFractionBits);
  const std::uint64_t high = whole >> (kDigitBits - shift % kDigitBits);
  digits_.at(shift / kDigitBits) += (whole << shift % kDigitBits) & kDigitMask;
  digits_.at(shift / kDigitBits + 1) += high & kDigitMask;
  digits_.at(shift / kDigitBits + 2) += high >> kDigitBits;
}

ExactSum::Digits ExactSum::digits() const {
  Digits carried{};
  std::uint64_t carry = 0;
  for (std::size_t place = 0; place + 1 < digits_.size(); ++place, carry >>= kDigitBits) {
    carry += digits_[place];
    carried[place] = static_cast<double>(carry & kDigitMask);
  }
  carried.back() = static_cast<double>(digits_.back());
  return carried;
}

double ExactSum::value() const {
  if (digits_.back() > 0) return std::numeric_limits<double>::infinity();
  double sum = 0;
  for (int power = kLowestPower; const double digit : digits()) {
    sum += std::ldexp(digit, power);
    power += kDigitBits;
  }
  return sum;
}

}  // namespace troupe
