#pragma once

#include <cstdint>
#include <optional>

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

/// Follows a dev metric from one evaluation to the next.
class EarlyStopping {
 public:
  /// What it has seen so far.
  struct Record {
    std::optional<double> best;  ///< Negated, if lower is better.
    double loss_of_best = 0;
    int since_best = 0;
  };

  /// Stops after `patience` evaluations in a row without a new best; never if it is 0.
  EarlyStopping(bool higher_is_better, int patience, Record record)
      : sign_(higher_is_better ? 1 : -1), patience_(patience), record_(record) {}
  EarlyStopping(bool higher_is_better, int patience)
      : EarlyStopping(higher_is_better, patience, {}) {}

  /// Returns whether this is the best so far. The first always is. Where the metric ties or is NaN,
  /// the lower loss is better, but that alone does not put off stopping.
  bool observe(double metric, double loss = 0);

  [[nodiscard]] bool should_stop() const {
    return patience_ > 0 && record_.since_best >= patience_;
  }
  [[nodiscard]] const Record& record() const { return record_; }

 private:
  double sign_;
  int patience_;
  Record record_;
};

}  // namespace troupe
