#pragma once

#include <chrono>
#include <deque>
#include <optional>

#include "core/model/runner.h"
#include "dist/train/checkpoint_schedule.h"

namespace troupe {

/// It is the same on all ranks, but for the time.
struct StepReport {
  Index step = 0;
  double rate = 0;
  double loss_terms = 0;
  GradientSummary gradient;  ///< If it is not finite, the step was skipped.
  checkpoint::Totals totals;
};

/// One rank's weights and the state of its run, and the way that a step changes them. A config's
/// actors and a program's Trainer both drive it, and all ranks make the same calls:
///
///     step.announce(task);                         // the rows that this worker wants
///     const PulledTask pulled = step.pull(task);
///     ...                                          // on a worker: see GradientAccumulator
///     step.finish(counts, rate);                   // sum, agree, then update or skip
///     step.conclude();                             // learn which it was
///
/// On GPUs the next step is pulled, and its passes are launched, before `conclude`. So the device
/// always has a step's work queued while the host waits.
///
/// It knows no graph. Between `pull` and `finish` the weights stand still and none of its messages
/// is on the way, so its client may run passes in any order, and collectives among the workers.
class TrainingStep {
 public:
  /// What `context` refers to outlives this. The shares are to be filled through `shard`.
  TrainingStep(const RouteContext& context, CheckpointTarget checkpoints,
               checkpoint::RunState start, Requests& requests);
  TrainingStep(TrainingStep&&) = delete;

  [[nodiscard]] const RouteContext& context() const { return context_; }
  [[nodiscard]] Shard& shard() { return shard_; }
  [[nodiscard]] const Shard& shard() const { return shard_; }
  [[nodiscard]] CheckpointSchedule& checkpoints() { return checkpoints_; }
  [[nodiscard]] const checkpoint::RunState& state() const { return state_; }
  [[nodiscard]] checkpoint::RunState& state() { return state_; }

  /// Tells the owners which rows a task will want.
  void announce(const Task& task) { shard_.announce(task); }
  /// Opens the task that was announced last. With a staleness of k, k others may still be open.
  PulledTask pull(Task task);
  [[nodiscard]] Index open_tasks() const { return std::ssize(open_); }

  // For the oldest open task.

  [[nodiscard]] bool trains() const { return open_.front().trains; }
  /// Ahead of `finish`, which sums those that are left.
  void sum_next_bucket() { shard_.sum_next_bucket(); }
  /// Closes a task that trains, once this worker's gradient has been launched.
  void finish(BatchCounts counts, double rate);
  /// Closes one with no update: a batch that was scored, or a step that failed on all ranks.
  void close();

  // From `finish` to `conclude`, the state is that of the step before, and only tasks that train
  // may be pulled.

  [[nodiscard]] bool must_conclude() const { return finished_.has_value(); }
  /// Whether `conclude` is better left until the next step's passes are launched. It is the same on
  /// all ranks.
  [[nodiscard]] bool runs_ahead() const { return context_.ranks.stays_on_devices(context_.stream); }
  /// Records the step, and follows the ranks' votes.
  StepReport conclude();

  /// Lets the ranks take a checkpoint or stop between two steps.
  void vote(std::string_view what);

  /// The run's totals count the time from one step's end to the next, but not while it is paused.
  void pause_clock() { began_.reset(); }
  void resume_clock() { began_ = began_.value_or(Clock::now()); }

  /// Whether the steps are no longer finite. A run ends then, and when it is stopped.
  [[nodiscard]] bool has_diverged() const;
  [[nodiscard]] bool was_stopped() const { return was_stopped_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct OpenTask {
    bool trains = false;
    Index step = 0;
    int lane = 0;
    Index staleness = 0;
  };

  /// A step whose update is launched, with the sums of all ranks' counts and votes.
  struct Finished {
    OpenTask task;
    double rate = 0;
    BatchCounts counts;
    CheckpointSchedule::Votes votes{};
  };

  void record(const OpenTask& task, const GradientSummary& gradient, BatchCounts counts);

  RouteContext context_;
  checkpoint::RunState state_;
  Shard shard_;
  CheckpointSchedule checkpoints_;
  std::deque<OpenTask> open_;
  std::optional<Finished> finished_;
  int next_lane_ = 0;
  std::optional<Clock::time_point> began_;
  bool was_stopped_ = false;
};

/// The ranks that have this one's role, as a RouteContext needs them.
comm::Communicator peers_of(comm::Communicator& ranks, Cluster cluster);

}  // namespace troupe
