#pragma once

// Temperature scaling (Guo et al. 2017): the number that logits are best divided by.
//
// The cross-entropy is convex in 1 / temperature, so the best temperature is where its slope is
// zero. The slopes at a fixed grid of temperatures are sums over the rows, which merge exactly, and
// the zero is interpolated between two of them. No logits need be kept.

#include <array>
#include <map>

#include "core/metrics/metric_state.h"

namespace troupe {

/// By head: what its logits are divided by in scoring and answering.
using Temperatures = std::map<std::string, double>;

/// The slopes of one row's loss, at temperatures from 1/8 to 8 that are each 19% above the last.
class TemperatureSlopes {
 public:
  /// Adds a cross-entropy over these logits.
  void add(std::span<const double> logits, double true_logit);
  void count(MetricState& state, double weight) const;

  static constexpr int kCount = 25;

 private:
  std::array<double, kCount> slopes_{};
};

/// Within the grid, and 1 if nothing was counted.
double best_temperature(const MetricState& state);

}  // namespace troupe
