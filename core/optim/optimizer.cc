#include "core/optim/optimizer.h"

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

}  // namespace troupe
