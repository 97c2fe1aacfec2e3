#include "core/base/exact_sum.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace troupe {

ExactSum::ExactSum(const Digits& digits) {
  std::ranges::transform(digits, digits_.begin(),
                         [](double digit) { return static_cast<std::int64_t>(digit); });
}

void ExactSum::add(double term) {
  if (!std::isfinite(term)) {
    ++digits_.back();
    return;
  }
  split(std::abs(term), [&](std::size_t place, std::uint64_t digit) {
    digits_.at(place) += (term < 0 ? -1 : 1) * static_cast<std::int64_t>(digit);
  });
}

ExactSum& ExactSum::operator+=(const ExactSum& other) {
  Digits both = digits();
  std::ranges::transform(both, other.digits(), both.begin(), std::plus());
  return *this = ExactSum(both);
}

ExactSum::Digits ExactSum::digits() const {
  Digits carried{};
  const std::size_t highest = digits_.size() - 2;
  std::int64_t carry = 0;
  for (std::size_t place = 0; place < highest; ++place, carry >>= kDigitBits) {
    carry += digits_[place];
    carried[place] = static_cast<double>(carry & static_cast<std::int64_t>(kDigitMask));
  }
  carried[highest] = static_cast<double>(carry + digits_[highest]);
  carried.back() = static_cast<double>(digits_.back());
  return carried;
}

double ExactSum::value() const {
  if (digits_.back() > 0) return std::numeric_limits<double>::infinity();
  Digits carried = digits();
  // The digits of a negative sum cancel, so it is read as its opposite.
  const double sign = carried.end()[-2] < 0 ? -1 : 1;
  for (double& digit : carried) digit *= sign;
  double sum = 0;
  for (int power = kLowestPower; const double digit : ExactSum(carried).digits()) {
    sum += std::ldexp(digit, power);
    power += kDigitBits;
  }
  return sign * sum;
}

}  // namespace troupe
