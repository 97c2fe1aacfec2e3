#pragma once

#include <cstdint>

#include "core/base/dtype.h"

namespace troupe {

/// The learning rate over a run: a linear warm-up, a hold at the peak, then a decay.
struct RateSchedule {
  enum class Decay : std::uint8_t { kConstant, kLinear, kCosine, kExponential, kInverseSqrt };

  double peak = 0;
  Index total_steps = 0;
  Index warmup_steps = 0;
  double hold = 0;  ///< The share of the steps after the warm-up that stay at the peak.
  Decay decay = Decay::kConstant;
  double final_factor = 0;  ///< Where a linear, cosine or exponential decay ends, over the peak.

  /// Steps count from 1.
  [[nodiscard]] double rate(Index step) const;
};

}  // namespace troupe
