#pragma once

#include <deque>
#include <optional>

#include "api/evaluation.h"
#include "dist/shard/gradient_accumulator.h"

namespace troupe::api::detail {

/// A worker's forward and backward passes in one step, one for each of its micro-batches. It is to
/// a program what the Loader and Compute are to a config.
class StepPasses {
 public:
  explicit StepPasses(ModelState& model) : model_(model) {}

  /// The next micro-batch, which is empty if `batched` is null. The rows of tables that it does not
  /// train are read now.
  void add(Recording& graph, std::unique_ptr<BatchedGraph> batched, Index loss_terms);

  [[nodiscard]] Index loss_terms() const { return loss_terms_; }

  /// By parameter, the rows of its table that the micro-batches train. It is called once.
  std::vector<WantedRows> collect_rows(const Plan& plan);
  /// Gives the accumulator each micro-batch's gradient of every parameter, used or not.
  void run(const PulledTask& pulled, GradientAccumulator& gradients);

 private:
  void bind_pulled(Evaluation::Use& use, const PulledTask::Binding& binding,
                   std::vector<Tensor>& copies) const;

  ModelState& model_;
  std::deque<std::optional<Evaluation>> micro_batches_;
  Index loss_terms_ = 0;
};

}  // namespace troupe::api::detail
