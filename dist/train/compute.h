#pragma once

#include <memory>

#include "core/model/runner.h"
#include "dist/actor/mailbox.h"
#include "dist/plan/job.h"
#include "dist/shard/gradient_accumulator.h"
#include "dist/train/messages.h"

namespace troupe {

/// Owns the executors and the compute stream. It sees each parameter only as the values that were
/// pulled for a task, and knows nothing of other ranks.
class Compute final : public actor::Actor {
 public:
  Compute(actor::System& system, int stage, const Job& job, const Plan& plan,
          SavedStates saved_states, Device& device);

  /// A step has a Contribution for each, before its last.
  [[nodiscard]] int bucket_count() const { return gradients_.bucket_count(); }

  actor::Inbox<PulledTask> tasks{*this};
  actor::Outbox<Contribution> contributions{*this};

 private:
  bool fire() override;
  [[nodiscard]] Runner& runner_for(const Task& task);
  void train(const PulledTask& pulled, Contribution& result);

  const Job& job_;
  std::unique_ptr<Stream> stream_;
  GradientAccumulator gradients_;
  Runner trainer_;
  Runner scorer_;
  std::unique_ptr<Runner> tower_;  ///< If the output has an item tower.
};

}  // namespace troupe
