#include "core/optim/early_stopping.h"

#include <cmath>
#include <limits>

namespace troupe {

bool EarlyStopping::observe(double metric, double loss) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (!std::isfinite(loss)) loss = kInfinity;
  const double score = std::isnan(metric) || loss == kInfinity ? -kInfinity : sign_ * metric;
  auto& [best, loss_of_best, since_best] = record_;
  const bool has_risen = !best || score > *best;
  since_best = has_risen ? 0 : since_best + 1;
  if (!has_risen && !(score == best && loss < loss_of_best)) return false;
  best = score;
  loss_of_best = loss;
  return true;
}

}  // namespace troupe
