#include "core/optim/optimizer.h"

#include <algorithm>
#include <cmath>

namespace troupe {

std::pair<Index, Index> moment_widths(UpdateRule rule, Index cols) {
  if (rule == UpdateRule::kRowAdagrad) return {0, 1};
  return {has_first_moment(rule) ? cols : 0, has_second_moment(rule) ? cols : 0};
}

double decay_factor(const OptimizerOptions& optimizer, double rate) {
  const double factor =
      1 - optimizer.weight_decay * (optimizer.decay_mode == DecayMode::kAdamW ? rate : 1);
  if (factor <= 0) {
    throw InputError("a decay of {} would multiply the weights by {} in each step",
                     optimizer.weight_decay, factor);
  }
  return factor;
}

GradientSummary summarize_gradient(double loss_sum, double terms, double sum_of_squares,
                                   double clip_norm) {
  const double mean = 1 / std::max(terms, 1.0);
  const double norm = std::sqrt(sum_of_squares) * mean;
  const double clip = clip_norm > 0 && norm > clip_norm ? clip_norm / norm : 1;
  return {.loss = loss_sum * mean,
          .norm = norm,
          .scale = mean * clip,
          .finite = std::isfinite(loss_sum) && std::isfinite(norm)};
}

}  // namespace troupe
