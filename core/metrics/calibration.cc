#include "core/metrics/calibration.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace troupe {
namespace {

double temperature_at(double point) {
  return std::exp2((point - (TemperatureSlopes::kCount - 1) / 2.0) / 4);
}

std::string slope_at(int point) { return fmt::format("slope {}", point); }

}  // namespace

// The slope is the expected logit less the true one.
void TemperatureSlopes::add(std::span<const double> logits, double true_logit) {
  const double highest = std::ranges::max(logits);
  for (int point = 0; point < kCount; ++point) {
    const double inverse = 1 / temperature_at(point);
    double total = 0;
    double weighted = 0;
    for (const double logit : logits) {
      const double odds = std::exp((logit - highest) * inverse);
      total += odds;
      weighted += odds * (logit - true_logit);
    }
    slopes_.at(point) += weighted / total;
  }
}

void TemperatureSlopes::count(MetricState& state, double weight) const {
  for (int point = 0; point < kCount; ++point) {
    state.add(slope_at(point), weight * slopes_.at(point));
  }
}

double best_temperature(const MetricState& state) {
  constexpr int kLast = TemperatureSlopes::kCount - 1;
  const auto slope = [&](int point) { return state.sum(slope_at(point)); };
  if (slope(0) == slope(kLast) || !std::isfinite(slope(0))) return 1;
  if (slope(0) <= 0) return temperature_at(0);
  for (int point = 0; point < kLast; ++point) {
    if (slope(point + 1) > 0) continue;
    return temperature_at(point + slope(point) / (slope(point) - slope(point + 1)));
  }
  return temperature_at(kLast);
}

}  // namespace troupe
