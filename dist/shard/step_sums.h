#pragma once

#include <span>

#include "dist/shard/route.h"
#include "kernels/norm.h"

namespace troupe {

/// A step's loss and the norm of its gradient over all ranks, and the clipping or skipping that
/// follows. Where all ranks are GPUs with links between them, the device decides, and the host
/// learns of it when it asks. Elsewhere the sums travel in the round of the counts and votes.
class StepSums {
 public:
  explicit StepSums(const RouteContext& context);

  /// Returns the place, [1, 1] float64 and zero, that a task's losses are to be added to.
  View begin(int lane);

  /// Collective. Over all ranks, `gradients` hold each element of the summed gradient once.
  /// `counts`, the first of which is that of the loss's terms, and `votes` become their sums.
  void agree(int lane, std::span<const ConstView> gradients, std::span<double> counts,
             std::span<double> votes);

  // Of the step that was agreed on last.

  /// Its kernels::ClipFactor, or null once the host knows.
  [[nodiscard]] const double* clip_factor() const;
  /// It may wait for the device, but not for any later work.
  const GradientSummary& summary();

 private:
  const RouteContext& context_;
  Tensor sums_;  ///< A row for each lane; see kernels::ClipFactor.
  Tensor clip_factor_;
  double terms_ = 0;
  Download on_the_way_;
  GradientSummary summary_;
};

}  // namespace troupe
