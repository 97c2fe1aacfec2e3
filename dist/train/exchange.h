#pragma once

#include <memory>
#include <optional>

#include "dist/actor/mailbox.h"
#include "dist/checkpoint/checkpoint.h"
#include "dist/plan/job.h"
#include "dist/train/messages.h"
#include "dist/train/rank.h"
#include "dist/train/reviewer.h"
#include "dist/train/training_step.h"

namespace troupe {

/// Where a job that trains leaves its results, and what it goes on from.
struct RunPlaces {
  BestModel* model = nullptr;
  CheckpointTarget checkpoints{checkpoint::Store({})};
  const checkpoint::Checkpoint* resumed = nullptr;
  checkpoint::RunState start;
};

/// Owns the communicator, its stream and the TrainingStep, and decides what that does next. The
/// order follows from the tasks and the ranks' votes alone, and so is the same on all ranks:
///
///   announce t, pull t, announce t + 1, finish t, pull t + 1, ...
///
/// With a staleness of k, step t + 1 is pulled while up to k steps before it are still unfinished.
/// Step t is concluded when it is finished, or if it runs ahead, just before t + 1 is.
class Exchange final : public actor::Actor {
 public:
  Exchange(actor::System& system, int stage, const Job& job, const Plan& plan, Rank rank,
           RunPlaces places);

  /// Whether it should share the thread of Compute. Without a network, servers or files there is no
  /// wait to overlap with computing, and on one thread the two hand over without a wake-up.
  static bool takes_turns(const Plan& plan, const comm::Communicator& ranks) {
    return plan.cluster.servers == 0 && ranks.are_all_neighbours() &&
           std::ranges::count(plan.residences, Residence::kFile) == 0;
  }

  actor::Inbox<Task> tasks{*this};
  actor::Outbox<PulledTask> pulled{*this};
  actor::Inbox<Contribution> contributions{*this};
  actor::Outbox<Report> reports{*this};
  actor::Outbox<checkpoint::Order> orders{*this};
  actor::Inbox<checkpoint::Answer> answers{*this};

  // After the run.

  [[nodiscard]] const TrainingStep& step() const { return step_; }
  [[nodiscard]] const DevScores& dev_scores() const { return reviewer_.dev_scores(); }
  /// Without the ranks' greetings, whose length depends on host names and process ids.
  [[nodiscard]] Index bytes_sent() const {
    return context().ranks.bytes_sent() + peers_.bytes_sent() - bytes_of_greetings_;
  }

 private:
  [[nodiscard]] const RouteContext& context() const { return step_.context(); }

  bool fire() override;
  bool tend_checkpoint();
  bool announce();
  bool start(Task& task);
  bool take_contribution();
  bool conclude_step();
  void review(Index step);
  void end_run();

  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Stream> host_stream_;
  comm::Communicator peers_;
  TrainingStep step_;
  Reviewer reviewer_;
  Index bytes_of_greetings_ = context().ranks.bytes_sent();

  std::optional<Task> announced_;
  CarriedStates carried_;  ///< After the last step, whose update is launched.
  bool has_ended_ = false;
};

}  // namespace troupe
