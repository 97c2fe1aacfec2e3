#pragma once

#include <memory>
#include <vector>

#include "dist/shard/replica_route.h"

namespace troupe {

/// All the weights that one rank holds, with their optimizer state. It takes a task through the
/// phases of their routes, so each call but `update` is collective.
class Shard {
 public:
  /// The shares are to be filled through `lend`.
  explicit Shard(const RouteContext& context);

  /// Tells the owners which rows a task will want.
  void announce(const Task& task);
  /// For the task that was announced last.
  PulledTask pull(Task task, int lane);

  // For the oldest task.

  void sum_next_bucket() { replicas_.sum_next_bucket(); }
  /// Sums the rest of the gradient, and has the ranks agree on it. `totals` is [1, 2] float64: this
  /// rank's loss, and zero. `counts`, the first of which is that of the loss's terms, and `votes`
  /// are summed in the same round.
  GradientSummary sum_gradients(int lane, View totals, std::span<double> counts,
                                std::span<double> votes);
  void update(StepSize size);
  void end_task();

  /// By parameter, until the next update.
  [[nodiscard]] std::vector<Loan> lend();

 private:
  template <class Phase>
  void run_round(std::string_view what, const Phase& phase);

  const RouteContext& context_;
  ReplicaRoute replicas_;
  std::vector<std::unique_ptr<Route>> others_;
  std::vector<Route*> routes_;  ///< All of those.
};

}  // namespace troupe
