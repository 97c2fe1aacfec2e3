#pragma once

#include <map>
#include <memory>

#include "dist/actor/mailbox.h"
#include "dist/comm/communicator.h"
#include "dist/train/job.h"
#include "dist/train/messages.h"
#include "dist/train/row_reducer.h"

namespace troupe {

/// Owns the communicator while the actors run. It turns this worker's contribution into an outcome
/// that all ranks share, with collectives that follow from the tasks and so come in one order.
class Exchange final : public actor::Actor {
 public:
  Exchange(actor::System& system, int stage, const Job& job, comm::Communicator& workers,
           Device& device);

  actor::Inbox<Contribution> contributions{*this};
  actor::Outbox<Outcome> to_shard{*this};
  actor::Outbox<Outcome> to_compute{*this};

  /// After the run. Throws if it ended because the steps were no longer finite.
  void check_converged() const;

 private:
  bool fire() override;
  Outcome step(Index step, nn::Tally tally, const Gradients& mine);
  Outcome review(Index step, nn::Tally tally);
  void sum_dense(View dense);
  std::vector<RowGradient> sum_tables(const std::vector<RowGradient>& mine);
  double sum_of_squares(const Gradients& gradients);
  [[nodiscard]] bool has_diverged() const;

  const Job& job_;
  comm::Communicator& workers_;
  std::unique_ptr<Stream> stream_;
  std::map<int, RowReducer> reducers_;  ///< By parameter.
  Tensor squares_;
  EarlyStopping early_stopping_;
  Index last_step_ = 0;
  Index updates_ = 0;
  Index skipped_in_a_row_ = 0;
};

/// The metrics of all ranks' examples together.
nn::Metrics sum_metrics(nn::Task task, nn::Tally mine, comm::Communicator& workers);

}  // namespace troupe
