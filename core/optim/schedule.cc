#include "core/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace troupe {

double RateSchedule::rate(Index step) const {
  const auto now = static_cast<double>(step);
  const auto warmup = static_cast<double>(warmup_steps);
  if (step <= warmup_steps) return peak * now / warmup;

  const auto total = static_cast<double>(total_steps);
  const double start = warmup + hold * (total - warmup);
  if (now <= start) return peak;
  // The share of the decay that lies before this step, so that the last step still learns.
  const double done = std::clamp((now - 1 - start) / (total - start), 0.0, 1.0);
  switch (decay) {
    case Decay::kLinear:
      return peak * std::lerp(1.0, final_factor, done);
    case Decay::kCosine:
      return peak * std::lerp(final_factor, 1.0, (1 + std::cos(std::numbers::pi * done)) / 2);
    case Decay::kExponential:
      return peak * std::pow(final_factor, done);
    case Decay::kInverseSqrt:
      return peak * std::sqrt(std::max(start, 1.0) / now);
    case Decay::kConstant:
      break;
  }
  return peak;
}

}  // namespace troupe
