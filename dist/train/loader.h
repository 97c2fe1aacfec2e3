#pragma once

#include <optional>

#include "dist/actor/mailbox.h"
#include "dist/plan/job.h"
#include "dist/plan/plan.h"
#include "dist/train/messages.h"

namespace troupe {

/// Owns the position in the data. Packs this rank's share of each batch, ahead of its use. A
/// server's tasks are empty.
class Loader final : public actor::Actor {
 public:
  /// It goes on after `step`, and begins with that step's review if it has one.
  Loader(actor::System& system, int stage, const Job& job, const Plan& plan, int rank, Index step);

  actor::Outbox<Task> tasks{*this};

 private:
  bool fire() override;
  Task next_step();
  Task next_of_review(Index& dev_batch);
  [[nodiscard]] data::Deal deal() const;
  [[nodiscard]] Task make_task(Task::Kind kind,
                               const std::function<std::vector<MicroBatch>()>& make_batches) const;

  const Job& job_;
  const Plan& plan_;
  int rank_;
  data::BatchOrder train_order_;
  data::BatchOrder dev_order_;
  Index step_;                      ///< The last that was sent.
  std::optional<Index> dev_batch_;  ///< The next, while a review is under way.
};

}  // namespace troupe
