#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/optim/snapshot.h"
#include "dist/checkpoint/checkpoint.h"
#include "dist/checkpoint/checkpoint_writer.h"
#include "dist/shard/shard.h"

namespace troupe {

/// Where a run's checkpoints go, and what each says of the run.
struct CheckpointTarget {
  checkpoint::Store store;
  checkpoint::Identity identity;
  std::string attempt;  ///< A name that all ranks share, and no other attempt has.
};

/// Turns this rank's Shard into orders for a CheckpointWriter, one checkpoint at a time, while
/// training goes on. It touches no file.
class Checkpointer {
 public:
  Checkpointer(const RouteContext& context, Shard& shard, CheckpointTarget target)
      : context_(context), shard_(shard), target_(std::move(target)) {}

  [[nodiscard]] const checkpoint::Store& store() const { return target_.store; }

  /// From `begin` to `commit`.
  [[nodiscard]] bool is_open() const { return state_.has_value(); }
  /// Whether this rank's part is on the disk, or has failed.
  [[nodiscard]] bool is_sealed() const { return receipt_.has_value(); }

  /// Once the Shard has been restored from this checkpoint of the store, a delta may follow it.
  void build_on(const checkpoint::Checkpoint& resumed);

  /// Not while rank 0 has yet to learn whether the checkpoint that a delta would build on is there.
  [[nodiscard]] bool may_begin() const { return !is_open() && !awaits_outcome_; }

  /// All ranks call this after the same step. `extras` are this rank's rows beside the Shard's.
  void begin(const checkpoint::RunState& state, std::vector<RowChunk> extras = {});

  /// Nothing, if none is due.
  std::optional<checkpoint::Order> next_order();
  void take(checkpoint::Receipt receipt) { receipt_ = std::move(receipt); }
  void take(const checkpoint::Outcome& outcome);

  /// Whether an update at this rate must wait for more orders to be taken: because it would change
  /// all rows of something that is not yet read, or because too many old rows are waiting.
  [[nodiscard]] bool holds_update(double rate) const;

  /// Collective, once all ranks are sealed. It leaves one more order on rank 0.
  void commit();

  /// The weights as this step left them are sound, as when a later step on them was finite. Until
  /// that is known of a checkpoint, it displaces no other.
  void confirm(Index step);

 private:
  struct Source {
    std::unique_ptr<Snapshot> snapshot;
    bool is_sparse = false;
  };

  /// The last checkpoint, with those that it builds on.
  struct Chain {
    checkpoint::Base last;
    Index deltas = 0;
    Index spare_bytes = 0;  ///< By which the whole checkpoint is larger than its deltas.
  };

  void extend_chain(const checkpoint::Manifest& manifest);
  [[nodiscard]] std::optional<checkpoint::Base> choose_base();
  void track_changes(std::span<const Loan> loans) const;

  const RouteContext& context_;
  Shard& shard_;
  CheckpointTarget target_;

  std::optional<checkpoint::RunState> state_;
  std::deque<checkpoint::Order> orders_;  ///< Those that come before the sources' chunks.
  std::vector<Source> sources_;           ///< The dense ones first, since an update waits for them.
  bool owes_seal_ = false;
  std::optional<checkpoint::Receipt> receipt_;
  std::optional<checkpoint::Base> base_;  ///< Of the open one, if it is a delta.
  std::optional<Chain> chain_;            ///< If a delta could follow.
  bool awaits_outcome_ = false;
  bool has_lost_commit_ = false;  ///< On rank 0.
  Index sound_step_ = -1;
  std::deque<Index> unconfirmed_;  ///< On rank 0, the steps of committed checkpoints after that.
};

}  // namespace troupe
