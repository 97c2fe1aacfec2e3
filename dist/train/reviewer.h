#pragma once

#include <optional>

#include "dist/train/best_model.h"
#include "dist/train/messages.h"
#include "dist/train/rank.h"
#include "dist/train/training_step.h"

namespace troupe {

/// What a config's run does between its steps: it adds up the scores of the dev set, keeps the best
/// model, and decides when to stop. All its calls are collective.
class Reviewer {
 public:
  struct Review {
    std::optional<Verdict> verdict;  ///< Nothing, in a job that only scores.
    bool ends_run = false;
  };

  /// `best_model` is null in a job that only scores.
  Reviewer(const Job& job, TrainingStep& step, BestModel* best_model, const Referee* referee)
      : job_(job), step_(step), best_model_(best_model), referee_(referee), dev_scores_(job) {}

  /// Closes the step's oldest task, which is a batch of the dev set.
  void finish_batch(const BatchScores& mine);
  /// After all the batches.
  Review review(Index step);

  [[nodiscard]] const DevScores& dev_scores() const { return dev_scores_; }

 private:
  bool is_ended_by_referee(const Verdict& verdict);
  void save_model(Metrics dev);

  const Job& job_;
  TrainingStep& step_;
  BestModel* best_model_;
  const Referee* referee_;
  DevScores dev_scores_;
};

}  // namespace troupe
