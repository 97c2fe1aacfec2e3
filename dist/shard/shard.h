#pragma once

#include <memory>
#include <set>
#include <vector>

#include "dist/shard/replica_route.h"
#include "dist/shard/step_sums.h"

namespace troupe {

/// All the weights that one rank holds, with their optimizer state. It takes a task through the
/// phases of their routes, so `announce`, `pull` and the two sums are collective.
class Shard {
 public:
  /// The shares are to be filled through `lend`.
  explicit Shard(const RouteContext& context);

  /// Tells the owners which rows a task will want.
  void announce(const Task& task);
  /// For the task that was announced last.
  PulledTask pull(Task task, int lane);

  // Of the last step; see StepSums.
  [[nodiscard]] bool is_known_to_skip() {
    return clip_factor() == nullptr && !sums_.summary().finite;
  }
  [[nodiscard]] const double* clip_factor() const { return sums_.clip_factor(); }

  // For the oldest task.

  void sum_next_bucket() { replicas_.sum_next_bucket(); }
  /// Sums the rest of the gradient, and has the ranks agree on it. See StepSums::agree.
  void sum_gradients(int lane, std::span<double> counts, std::span<double> votes);
  /// Unless the step is skipped. It is the `number`-th update of the run.
  void update(Index number, double rate);
  void end_task();

  /// Between `update` and the next, and before `lend`. It waits for the step's gradient if only the
  /// device knows of that yet.
  GradientSummary conclude_update();
  [[nodiscard]] CacheCounts cache_counts() const;

  /// By parameter, until the next update.
  [[nodiscard]] std::vector<Loan> lend();

 private:
  template <class Phase>
  void run_round(std::string_view what, const Phase& phase);

  const RouteContext& context_;
  StepSums sums_;
  ReplicaRoute replicas_;
  std::vector<std::unique_ptr<Route>> others_;
  std::vector<Route*> routes_;            ///< All of those.
  std::set<Placement> early_placements_;  ///< Of the tables that have early rows.
  bool has_rounds_ = false;               ///< On any rank.
};

}  // namespace troupe
