#pragma once

#include <optional>

#include "dist/actor/mailbox.h"
#include "dist/train/job.h"
#include "dist/train/messages.h"

namespace troupe {

/// Owns the position in the data. Packs this worker's share of each batch, ahead of its use.
class Loader final : public actor::Actor {
 public:
  Loader(actor::System& system, int stage, const Job& job, int worker, int workers);

  actor::Outbox<Task> tasks{*this};

 private:
  bool fire() override;
  Task next_step();
  Task next_of_review(Index& dev_batch);

  const Job& job_;
  data::Deal deal_;
  data::BatchOrder train_order_;
  data::BatchOrder dev_order_;
  Index step_ = 0;                  ///< The last that was sent.
  std::optional<Index> dev_batch_;  ///< The next, while a review is under way.
};

}  // namespace troupe
