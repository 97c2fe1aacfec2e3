#include "core/metrics/exact_log_sum_exp.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace troupe {
namespace {

constexpr int kBitsInBin = 16;
constexpr int kBitsBelowBin = 46;  // With those of the bin, a term fits an int64.
constexpr double kLargestTerm = 1e15;

}  // namespace

void ExactLogSumExp::add(double term) {
  if (!(term < kLargestTerm)) {
    ++faults_;
    return;
  }
  const double power = std::max(term, -kLargestTerm) * std::numbers::log2e;
  const double bin = std::floor(power / kBitsInBin);
  const double amount = std::exp2(power - bin * kBitsInBin) * (std::int64_t{1} << kBitsBelowBin);
  add_to_bin(static_cast<std::int64_t>(bin), static_cast<std::int64_t>(amount));
}

void ExactLogSumExp::merge(const ExactLogSumExp& other) {
  faults_ += other.faults_;
  for (std::int64_t bin = other.highest_; const Bin amount : other.bins_) add_to_bin(bin--, amount);
}

void ExactLogSumExp::add_to_bin(std::int64_t bin, Bin amount) {
  const std::int64_t count = std::ssize(bins_);
  if (bin > highest_) {
    const std::int64_t rise = std::min(bin - highest_, count);
    std::ranges::rotate(bins_, bins_.end() - rise);
    std::fill_n(bins_.begin(), rise, 0);
    highest_ = bin;
  }
  if (highest_ - bin < count) bins_[highest_ - bin] += amount;
}

double ExactLogSumExp::value() const {
  if (faults_ > 0) return NAN;
  double sum = 0;
  for (int power = -kBitsBelowBin; const Bin amount : bins_) {
    sum += std::ldexp(static_cast<double>(amount), power);
    power -= kBitsInBin;
  }
  return std::log(sum) + static_cast<double>(highest_) * kBitsInBin * std::numbers::ln2;
}

}  // namespace troupe
