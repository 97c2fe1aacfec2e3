#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "dist/control/requests.h"
#include "dist/shard/checkpointer.h"

namespace troupe {

/// Decides when a run takes a checkpoint, commits one, or stops. Clocks, signals and disks differ
/// between the ranks, so each rank votes, and all follow the sum of the votes.
class CheckpointSchedule {
 public:
  using Votes = std::array<double, 3>;
  /// This rank's rows beside the Shard's, at the moment that a checkpoint begins.
  using Extras = std::function<std::vector<RowChunk>()>;

  /// `state` is the run's, as that goes on.
  CheckpointSchedule(const RouteContext& context, Shard& shard, CheckpointTarget target,
                     const checkpoint::RunState& state, Requests& requests);

  [[nodiscard]] Votes my_votes() const;
  /// Collective. Returns whether the run is to stop, for which it has asked for a checkpoint.
  bool follow(const Votes& sums);

  /// After a step whose weights were `staleness` updates old.
  void note_step(Index staleness);
  /// Takes the present weights for sound, without waiting for a finite step on them.
  void trust_weights();

  /// For a checkpoint of the present state, unless that has one.
  void ask();
  /// The same even if it has, as after a failure.
  void insist();
  /// Training waits from a checkpoint's request until the one before is committed.
  [[nodiscard]] bool is_waiting() const { return asked_.has_value(); }
  /// Of the last checkpoint that was asked for, or else the one that the run began after.
  [[nodiscard]] Index last_step() const { return last_step_; }

  /// For this rank's CheckpointWriter, or nothing if none is due. If `all_wait`, every rank does
  /// nothing else until the checkpoint is committed, which then needs no vote.
  std::optional<checkpoint::Order> next_order(bool all_wait, const Extras& extras = {});
  /// A Receipt or an Outcome.
  void take(const checkpoint::Answer& answer);

  // See Checkpointer.
  void build_on(const checkpoint::Checkpoint& resumed) { checkpointer_.build_on(resumed); }
  [[nodiscard]] bool holds_update(double rate) const { return checkpointer_.holds_update(rate); }
  [[nodiscard]] const checkpoint::Store& store() const { return checkpointer_.store(); }

 private:
  using Clock = std::chrono::steady_clock;
  enum Vote : std::uint8_t { kSave, kStop, kStillWriting };

  const RouteContext& context_;
  const checkpoint::RunState& state_;
  Requests& requests_;
  Checkpointer checkpointer_;
  std::optional<checkpoint::RunState> asked_;
  bool owes_one_ = false;  ///< One that falls among skipped steps waits for a finite one.
  Index last_step_;
  Clock::time_point last_time_ = Clock::now();
};

}  // namespace troupe
