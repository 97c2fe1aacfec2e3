#pragma once

#include <optional>

#include "api/batch_dealer.h"
#include "api/checkpoint_folder.h"
#include "api/step_passes.h"

namespace troupe::api::detail {

/// All that a Trainer is made with, but for the rate.
struct TrainerSettings {
  /// The options that every program has.
  TrainerSettings();
  static TrainerSettings from_json(const Json& json);
  [[nodiscard]] Json to_json() const;

  config::TrainOptions options;
  std::string folder;  ///< Of the checkpoints, or empty.
};

/// The implementation of a Trainer. A server has one too. It drives a TrainingStep on the caller's
/// thread, with no actors, since a graph cannot be built before the previous step has ended.
///
/// All ranks make the same calls, each after the roll call that announces it.
class TrainerState {
 public:
  /// Takes the model's weights over, and goes on from the folder's last checkpoint.
  TrainerState(std::shared_ptr<ModelState> model, TrainerSettings settings);

  [[nodiscard]] const std::shared_ptr<ModelState>& model() const { return model_; }
  [[nodiscard]] const config::TrainOptions& options() const { return held_->options; }
  [[nodiscard]] Index steps() const { return held_->step.state().step; }
  [[nodiscard]] bool has_folder() const { return folder_.has_value(); }

  StepReport take_step(StepPasses& passes, double rate);
  /// After a step: writes the checkpoint that is due, and stops the job if it was asked to.
  void follow_votes();
  void write_checkpoint();

  // On a worker.

  BatchDealer& dealer() { return *dealer_; }
  [[nodiscard]] double rate() const { return rate_; }
  void set_rate(double rate) { rate_ = rate; }

 private:
  /// The step, and what it refers to. The model's weights point into it, so it may outlive this.
  struct Held {
    Held(const ModelState& model, config::TrainOptions with, const CheckpointFolder* folder);

    std::shared_ptr<WorkerState> worker;
    Inventory inventory;
    config::TrainOptions options;
    Plan plan;
    TrainingStep step;
    GradientAccumulator gradients;
  };

  std::shared_ptr<ModelState> model_;
  std::optional<CheckpointFolder> folder_;
  std::shared_ptr<Held> held_;
  std::shared_ptr<void> claim_;  ///< On the model, for as long as this lives.
  std::unique_ptr<BatchDealer> dealer_;
  double rate_ = 0;
};

}  // namespace troupe::api::detail
