#pragma once

#include <optional>

#include "dist/shard/checkpointer.h"
#include "dist/train/run_folder.h"

namespace troupe::api::detail {

/// A trainer's folder of checkpoints, held against other runs. All ranks make the same calls, and a
/// failure is a comm::SharedError.
class Checkpoints {
 public:
  /// `identity` is what a run must share with this one to go on from it.
  Checkpoints(const Path& folder, checkpoint::Identity identity, const RouteContext& context,
              Shard& shard);

  /// Gives the shard the rows of the newest checkpoint that is whole, if there is any.
  checkpoint::RunState resume();
  /// Returns when it is on the disk. Only a sound one displaces others.
  void save(const checkpoint::RunState& state, bool is_sound);

 private:
  const RouteContext& context_;
  Shard& shard_;
  CheckpointTarget target_;
  std::optional<RunFolder> lock_;  ///< On rank 0.
  std::optional<Index> saved_step_;
};

}  // namespace troupe::api::detail
