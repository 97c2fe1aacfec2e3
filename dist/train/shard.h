#pragma once

#include <map>
#include <memory>

#include "core/optim/weights.h"
#include "dist/actor/mailbox.h"
#include "dist/train/job.h"
#include "dist/train/messages.h"

namespace troupe {

/// Owns the rows of the sparse tables, with their optimizer state. Every worker has them all.
class Shard final : public actor::Actor {
 public:
  Shard(actor::System& system, int stage, const Job& job, Device& device);

  actor::Inbox<Task> tasks{*this};
  actor::Outbox<PulledTask> pulled{*this};
  actor::Inbox<Outcome> outcomes{*this};
  actor::Outbox<Loans> loans{*this};

 private:
  struct Table {
    Weights weights;
    Tensor pulled_rows;
  };

  bool fire() override;
  void pull(Task task);
  void apply(const Update& update);
  void apply(const Verdict& verdict);

  const Job& job_;
  std::unique_ptr<Stream> stream_;
  std::map<int, Table> tables_;  ///< By parameter.
  bool awaits_outcome_ = false;  ///< Steps are synchronous: no rows are read until it has come.
};

}  // namespace troupe
