#pragma once

#include <cstdint>

namespace troupe {

enum class UpdateRule : std::uint8_t { kSgd, kMomentum, kAdagrad, kRowAdagrad, kAdam, kFtrl };

// Whether it keeps that moment for each element. kRowAdagrad keeps a second one for each row.
constexpr bool has_first_moment(UpdateRule rule) {
  return rule == UpdateRule::kMomentum || rule == UpdateRule::kAdam || rule == UpdateRule::kFtrl;
}
constexpr bool has_second_moment(UpdateRule rule) {
  return rule == UpdateRule::kAdagrad || rule == UpdateRule::kAdam || rule == UpdateRule::kFtrl;
}

/// The numbers of one update: weight = weight * keep - rate * direction(gradient * gradient_scale).
struct UpdateFactors {
  double keep = 1;
  double rate = 0;
  double gradient_scale = 1;
  double first_decay = 0;        ///< Momentum, or Adam's beta 1.
  double second_decay = 0;       ///< Adam's beta 2.
  double second_correction = 1;  ///< 1 / (1 - beta2^step). The first moment's is part of `rate`.
  double epsilon = 0;            ///< Or FTRL's beta.
  double l1 = 0;                 ///< FTRL's, times the rate before any schedule. So is the next.
  double l2 = 0;
};

}  // namespace troupe
