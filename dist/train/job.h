#pragma once

#include <optional>

#include "core/config/train_options.h"
#include "dist/train/model.h"

namespace troupe {

/// What a training run works on. It is the same on every rank and never changes, so all actors
/// may read it.
class Job {
 public:
  /// Reads the data and builds the model. Everything that can be wrong with either is found here.
  explicit Job(config::Document document);
  Job(Job&&) = delete;  // The data sets point to the model's encoding.

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const config::Network& network() const { return *model_.network; }
  [[nodiscard]] const config::TrainOptions& options() const { return options_; }
  [[nodiscard]] const data::Dataset& train_set() const { return train_set_; }
  /// Empty if there is none.
  [[nodiscard]] const data::Dataset& dev_set() const { return dev_set_; }

 private:
  Model model_;
  data::Dataset train_set_;
  data::Dataset dev_set_;
  config::TrainOptions options_;
};

}  // namespace troupe
