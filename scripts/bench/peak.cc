// Prints the floating-point operations a second that one core reaches in nothing but multiply-adds
// of float32, with the vectors that Troupe's kernels use. It is the best of many short runs.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scripts/bench/peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <chrono>
#include <iostream>

HWY_BEFORE_NAMESPACE();
namespace troupe::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The sums are independent, and as arguments they stay in registers.
template <class... Sums>
HWY_INLINE float multiply_add(int rounds, float term, Sums... sums) {
  const auto terms = hn::Set(hn::ScalableTag<float>(), term);
  for (int round = 0; round < rounds; ++round) ((sums = hn::MulAdd(terms, terms, sums)), ...);
  return (hn::GetLane(sums) + ...);
}

template <int... kSums>
HWY_INLINE double time_once(std::integer_sequence<int, kSums...> /*sums*/) {
  constexpr int kRounds = 4'000'000;
  const hn::ScalableTag<float> tag;
  volatile float opaque = 0.5F;
  const auto start = std::chrono::steady_clock::now();
  opaque = multiply_add(kRounds, opaque, hn::Set(tag, kSums)...);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return 2.0 * kRounds * sizeof...(kSums) * static_cast<double>(hn::Lanes(tag)) / time.count();
}

double measure_peak() {
  double best = 0;
  for (int run = 0; run < 50; ++run) {
    best = std::max(best, time_once(std::make_integer_sequence<int, 12>()));
  }
  return best;
}

}  // namespace troupe::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe {
HWY_EXPORT(measure_peak);
double peak() { return HWY_DYNAMIC_DISPATCH(measure_peak)(); }
}  // namespace troupe

int main() { std::cout << troupe::peak() << '\n'; }
#endif
