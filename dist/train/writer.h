#pragma once

#include "dist/actor/mailbox.h"
#include "dist/checkpoint/checkpoint_writer.h"

namespace troupe {

/// Owns this rank's files in a checkpoint, so that only its thread waits for the disk.
class Writer final : public actor::Actor {
 public:
  Writer(actor::System& system, int stage) : Actor(system, stage, "writer") {}

  actor::Inbox<checkpoint::Order> orders{*this};
  actor::Outbox<checkpoint::Answer> answers{*this};
  actor::Outbox<checkpoint::Outcome> outcomes{*this};

  /// After the run, on rank 0.
  [[nodiscard]] const checkpoint::Outcome& last_outcome() const { return last_outcome_; }

 private:
  bool fire() override;

  checkpoint::CheckpointWriter writer_;
  checkpoint::Outcome last_outcome_;
};

}  // namespace troupe
