#pragma once

#include <cstdint>
#include <utility>

#include "core/base/dtype.h"
#include "kernels/update_rule.h"

namespace troupe {

enum class DecayMode : std::uint8_t {
  kAdamW,  ///< Weights are multiplied by 1 - rate * decay before the gradient's update.
  kDyNet,  ///< Weights are multiplied by 1 - decay after it.
};

struct OptimizerOptions {
  UpdateRule rule = UpdateRule::kSgd;
  double first_decay = 0.9;     ///< Momentum, or Adam's beta 1.
  double second_decay = 0.999;  ///< Adam's beta 2.
  double epsilon = 1e-8;        ///< Or FTRL's beta.
  double weight_decay = 0;
  DecayMode decay_mode = DecayMode::kAdamW;
  double l1 = 0;  ///< FTRL's, times the rate before any schedule. So is the next.
  double l2 = 0;
  double rate_factor = 1;  ///< Its own rate, over the one that the schedule gives.
};

/// The widths of the two moments that a rule keeps for a row. 0 stands for none.
std::pair<Index, Index> moment_widths(UpdateRule rule, Index cols);

/// What one step multiplies the weights by. Throws InputError unless that is above 0.
double decay_factor(const OptimizerOptions& optimizer, double rate);

/// What all parameters share in one step.
struct StepSize {
  Index step = 1;  ///< From 1, for the correction of Adam's bias.
  double rate = 0;
  double gradient_scale = 1;
  /// In its place, while only the device knows whether the step is finite: a kernels::ClipFactor.
  const double* clip_factor = nullptr;
};

}  // namespace troupe
