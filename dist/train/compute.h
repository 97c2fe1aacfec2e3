#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>

#include "core/optim/weights.h"
#include "dist/actor/mailbox.h"
#include "dist/train/job.h"
#include "dist/train/messages.h"
#include "dist/train/runner.h"

namespace troupe {

/// Owns the executors, the dense weights and the compute stream. It sees a table only as the rows
/// that were pulled for a task, and knows nothing of other ranks.
class Compute final : public actor::Actor {
 public:
  Compute(actor::System& system, int stage, const Job& job, Device& device);

  actor::Inbox<PulledTask> tasks{*this};
  actor::Outbox<Contribution> contributions{*this};
  actor::Inbox<Outcome> outcomes{*this};
  actor::Outbox<Report> reports{*this};
  actor::Outbox<Loans> loans{*this};

 private:
  using Clock = std::chrono::steady_clock;

  bool fire() override;
  void lay_out_gradients(Device& device);
  void start(const PulledTask& pulled);
  void bind(Runner& runner, const PulledTask& pulled) const;
  Contribution train(const Task& task);
  void score(const Task& task);
  void apply(const Update& update);
  void apply(const Verdict& verdict);

  const Job& job_;
  std::unique_ptr<Stream> stream_;
  Runner trainer_;
  Runner scorer_;
  std::map<int, Weights> weights_;  ///< By parameter, as are the next two.
  std::map<int, View> gradients_;   ///< Where each that is trained adds up over a step's pieces.
  std::map<int, Tensor> row_gradients_;
  Tensor dense_gradients_;
  nn::Tally dev_tally_;
  bool awaits_outcome_ = false;
  std::optional<Clock::time_point> step_began_;  ///< Unset during a review, which is not timed.
};

}  // namespace troupe
