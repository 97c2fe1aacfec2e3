#pragma once

#include <span>

#include "core/model/runner.h"
#include "dist/plan/job.h"
#include "dist/shard/shard.h"

namespace troupe {

/// What a worker finds in its part of a batch of the dev set.
struct BatchScores {
  std::vector<MetricState> states;  ///< By head. A server has none.
  decode::ClassQueries queries;     ///< Yet to be scored against the output's table.
  /// In place of those, for a task that encodes: the worker's next block, if it has one left.
  std::optional<std::vector<double>> item_vectors;
};

/// How many blocks of the catalog an evaluation encodes. Each worker takes a run of them.
Index item_blocks(const Job& job);

BatchScores score_micro_batches(const Job& job, Runner& scorer,
                                std::span<const MicroBatch> micro_batches);

/// One rank's part in evaluating the dev set. `add` and `finish` are collective.
class DevScores {
 public:
  explicit DevScores(const Job& job) : job_(job), states_(job.network().heads.size()) {}

  /// A server adds empty scores.
  void add(const BatchScores& mine, const RouteContext& context, Shard& shard);
  /// Merges what all ranks have added since the last call.
  void finish(comm::Communicator& ranks);

  // Of the last evaluation that was finished.

  [[nodiscard]] const Metrics& metrics() const { return metrics_; }
  /// As `eval` prints them.
  [[nodiscard]] std::string to_text(bool by_class) const;
  /// The metric that early stopping watches, and its head's loss, which breaks its ties.
  [[nodiscard]] double watched() const;
  [[nodiscard]] double loss() const;

  [[nodiscard]] bool higher_is_better() const;

 private:
  void keep_item_vectors(std::span<const double> vectors, const RouteContext& context);

  const Job& job_;
  RowRange items_;  ///< This worker's, with an item tower.
  Tensor item_vectors_;
  Index encoded_items_ = 0;
  std::vector<MetricState> states_;  ///< By head, as are the next.
  std::vector<MetricState> merged_;
  Metrics metrics_;
};

}  // namespace troupe
