#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>

#include "dist/actor/mailbox.h"
#include "dist/checkpoint/checkpoint.h"
#include "dist/plan/job.h"
#include "dist/shard/checkpointer.h"
#include "dist/train/best_model.h"
#include "dist/train/messages.h"
#include "dist/train/rank.h"

namespace troupe {

/// Where a job that trains leaves its results, and what it goes on from.
struct RunPlaces {
  BestModel* model = nullptr;
  CheckpointTarget checkpoints{checkpoint::Store({})};
  const checkpoint::Checkpoint* resumed = nullptr;
  checkpoint::RunState start;
};

/// Owns the communicator, its stream and this rank's Shard. The order of its collectives follows
/// from the tasks and the ranks' votes alone, and so is the same on all ranks:
///
///   announce t, pull t, announce t + 1, finish t, pull t + 1, ...
///
/// With a staleness of k, step t + 1 is pulled while up to k steps before it are still unfinished.
class Exchange final : public actor::Actor {
 public:
  Exchange(actor::System& system, int stage, const Job& job, const Plan& plan, Rank rank,
           RunPlaces places);

  /// Whether it should share the thread of Compute. Without a network or servers there is no wait
  /// to overlap with computing, and on one thread the two hand over without a wake-up.
  static bool takes_turns(const Plan& plan, const comm::Communicator& ranks) {
    return plan.cluster.servers == 0 && ranks.are_all_neighbours();
  }

  actor::Inbox<Task> tasks{*this};
  actor::Outbox<PulledTask> pulled{*this};
  actor::Inbox<Contribution> contributions{*this};
  actor::Outbox<Report> reports{*this};
  actor::Outbox<checkpoint::Order> orders{*this};
  actor::Inbox<checkpoint::Receipt> receipts{*this};

  // After the run.

  /// Whether it ended because the steps were no longer finite.
  [[nodiscard]] bool has_diverged() const;
  [[nodiscard]] bool was_stopped() const { return was_stopped_; }
  [[nodiscard]] const checkpoint::RunState& state() const { return state_; }
  [[nodiscard]] const DevScores& dev_scores() const { return dev_scores_; }
  /// Without the ranks' greetings, whose length depends on host names and process ids.
  [[nodiscard]] Index bytes_sent() const {
    return context_.ranks.bytes_sent() + peers_.bytes_sent() - bytes_of_greetings_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// A task that was pulled, and is not yet finished.
  struct OpenTask {
    bool trains = false;
    Index step = 0;
    int lane = 0;
    Index staleness = 0;
  };

  /// What the ranks vote on after each task, in the same round as its sums.
  enum Vote : std::uint8_t { kSave, kStop, kStillWriting, kVotes };

  bool fire() override;
  bool announce();
  bool start(Task& task);
  bool take_contribution();
  void finish(const Contribution& mine);
  void finish_step(const OpenTask& task, const Contribution& mine);
  void finish_scoring(const Contribution& mine);
  void review(Index step);
  void save_model(Metrics dev);
  void end_run();

  bool tend_checkpoint();
  void ask_for_checkpoint();
  [[nodiscard]] std::vector<double> my_votes() const;
  void follow(std::span<const double> votes);

  const Job& job_;
  const config::TrainOptions& options_;
  Requests& requests_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Stream> host_stream_;
  comm::Communicator peers_;
  RouteContext context_;
  BestModel* best_model_;
  Shard shard_;
  Checkpointer checkpointer_;
  Tensor totals_;  ///< For each lane, the loss and the squares of the gradient.
  Index bytes_of_greetings_ = context_.ranks.bytes_sent();

  std::optional<Task> announced_;
  std::deque<OpenTask> open_;
  int next_lane_ = 0;
  bool has_ended_ = false;
  bool was_stopped_ = false;

  checkpoint::RunState state_;
  CarriedStates carried_;  ///< After the last finished step.
  DevScores dev_scores_{job_};
  std::optional<Clock::time_point> step_began_;  ///< Unset during a review, which is not timed.

  /// Training waits from a checkpoint's request until the one before is committed.
  std::optional<checkpoint::RunState> asked_checkpoint_;
  bool owes_checkpoint_ = false;  ///< One that falls among skipped steps waits for a finite one.
  Index checkpoint_step_;         ///< Of the last that was asked for, or resumed.
  Clock::time_point checkpoint_time_ = Clock::now();
};

}  // namespace troupe
