#pragma once

#include <memory>
#include <vector>

#include "core/model/runner.h"
#include "dist/actor/mailbox.h"
#include "dist/plan/job.h"
#include "dist/shard/term_sum.h"
#include "dist/train/messages.h"

namespace troupe {

/// Owns the executors and the compute stream. It sees each parameter only as the values that were
/// pulled for a task, and knows nothing of other ranks.
class Compute final : public actor::Actor {
 public:
  /// See Plan::buckets.
  Compute(actor::System& system, int stage, const Job& job, std::vector<std::vector<int>> buckets,
          TermLayout terms, SavedStates saved_states, Device& device);

  actor::Inbox<PulledTask> tasks{*this};
  actor::Outbox<Contribution> contributions{*this};

 private:
  bool fire() override;
  void train(const PulledTask& pulled, Contribution& result);
  void finish_gradient(int parameter);

  const Job& job_;
  std::vector<std::vector<int>> buckets_;
  TermLayout terms_;
  std::unique_ptr<Stream> stream_;
  std::vector<TermSum> sums_;  ///< By parameter.
  Runner trainer_;
  Runner scorer_;
  // Of the step under way.
  std::vector<bool> is_finished_;  ///< By parameter.
  std::size_t buckets_sent_ = 0;
};

}  // namespace troupe
