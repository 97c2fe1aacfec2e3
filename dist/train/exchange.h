#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>

#include "dist/actor/mailbox.h"
#include "dist/train/rank.h"
#include "dist/train/shard.h"

namespace troupe {

/// Owns the communicator, its stream and this rank's Shard. The order of its collectives follows
/// from the tasks alone, and so is the same on all ranks:
///
///   announce t, pull t, announce t + 1, finish t, pull t + 1, ...
///
/// With a staleness of k, step t + 1 is pulled while up to k steps before it are still unfinished.
class Exchange final : public actor::Actor {
 public:
  /// It saves the model in `model_folder`, if the job trains.
  Exchange(actor::System& system, int stage, const Job& job, const Plan& plan, Rank rank,
           Path model_folder);

  actor::Inbox<Task> tasks{*this};
  actor::Outbox<PulledTask> pulled{*this};
  actor::Inbox<Contribution> contributions{*this};
  actor::Outbox<Report> reports{*this};

  // After the run.

  /// Throws if it ended because the steps were no longer finite.
  void check_converged() const;
  [[nodiscard]] const nn::Metrics& last_metrics() const { return last_metrics_; }
  [[nodiscard]] Index bytes_sent() const {
    return context_.ranks.bytes_sent() + peers_.bytes_sent();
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

  bool fire() override;
  bool announce();
  bool start(Task& task);
  bool take_contribution();
  void finish(const Contribution& mine);
  void finish_step(const OpenTask& task, const nn::Tally& mine);
  void finish_scoring(const OpenTask& task, const Contribution& mine);
  void review(Index step);
  void end_run();
  [[nodiscard]] bool has_diverged() const;

  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Stream> host_stream_;
  comm::Communicator peers_;
  RouteContext context_;
  const config::TrainOptions& options_;
  Path model_folder_;
  Shard shard_;
  Tensor totals_;  ///< For each lane, the loss and the squares of the gradient.

  std::optional<Task> announced_;
  std::deque<OpenTask> open_;
  int next_lane_ = 0;
  bool has_ended_ = false;

  nn::Tally dev_tally_;
  nn::Metrics last_metrics_;
  EarlyStopping early_stopping_;
  Index last_step_ = 0;
  Index updates_ = 0;
  Index skipped_in_a_row_ = 0;
  std::optional<Clock::time_point> step_began_;  ///< Unset during a review, which is not timed.
};

}  // namespace troupe
