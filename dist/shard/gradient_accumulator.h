#pragma once

#include <functional>
#include <vector>

#include "dist/plan/plan.h"
#include "dist/shard/task.h"
#include "dist/shard/term_sum.h"

namespace troupe {

/// A worker's half of a step's sum. It adds the gradients of the worker's micro-batches into the
/// terms that the routes send, and issues no collective.
class GradientAccumulator {
 public:
  /// `on_bucket` is called as soon as all of the next of Plan::buckets has been launched, so that
  /// the workers can sum it while the rest of the backward pass runs.
  GradientAccumulator(const Inventory& inventory, const config::TrainOptions& options,
                      const Plan& plan, Stream& stream, std::function<void()> on_bucket = {});

  [[nodiscard]] int bucket_count() const { return static_cast<int>(buckets_.size()); }

  /// Starts a step. Each of its micro-batches in turn then adds to every parameter that trains.
  void begin(const PulledTask& pulled, Index micro_batches);

  /// Where a gradient may be computed, so that `add` need not copy it. Without rows if nowhere.
  [[nodiscard]] View free_place(Index micro_batch, int parameter);

  /// The gradient is a ConstView like the pulled values, or a TermSum::Put.
  template <class Gradient>
  void add(Index micro_batch, int parameter, const Gradient& gradient) {
    const Index in_term = terms_.micro_batches_in_term;
    const bool is_last = micro_batch + 1 == micro_batches_;
    sums_[parameter].add(micro_batch % in_term, is_last || (micro_batch + 1) % in_term == 0,
                         pulled_->parameters[parameter].term(micro_batch / in_term), gradient);
    if (is_last) finish(parameter);
  }

 private:
  void finish(int parameter);

  std::vector<std::vector<int>> buckets_;
  TermLayout terms_;
  Stream& stream_;
  std::function<void()> on_bucket_;
  std::vector<TermSum> sums_;  ///< By parameter.
  // Of the step under way.
  const PulledTask* pulled_ = nullptr;
  Index micro_batches_ = 0;
  std::vector<bool> is_finished_;  ///< By parameter.
  int finished_buckets_ = 0;
};

}  // namespace troupe
