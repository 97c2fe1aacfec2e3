#pragma once

#include <memory>
#include <optional>

#include "dist/checkpoint/checkpoint.h"
#include "dist/train/run_folder.h"
#include "dist/train/training_step.h"

namespace troupe::api::detail {

/// A trainer's folder of checkpoints, held against other runs. All ranks make the same calls, and a
/// failure is a comm::SharedError.
class CheckpointFolder {
 public:
  /// Finds the newest checkpoint that is whole. `identity` is what a run must share with that to go
  /// on from it, and counts on rank 0.
  CheckpointFolder(const Path& folder, checkpoint::Identity identity, comm::Communicator& ranks);

  [[nodiscard]] const CheckpointTarget& target() const { return target_; }
  /// That of the checkpoint, if there is one.
  [[nodiscard]] checkpoint::RunState start() const;
  /// Gives the shard its rows.
  void restore(Shard& shard);

  /// Does the work of a config's Writer on this thread, and returns when the step is on the disk.
  void write(TrainingStep& step);

 private:
  comm::Communicator& ranks_;
  CheckpointTarget target_;
  std::optional<RunFolder> lock_;  ///< On rank 0.
  std::unique_ptr<checkpoint::Checkpoint> found_;
  checkpoint::CheckpointWriter writer_;
  std::optional<Index> saved_step_;
};

}  // namespace troupe::api::detail
