#pragma once

#include <memory>

#include "core/base/differences.h"
#include "core/base/seconds.h"
#include "core/config/pretrained.h"
#include "core/config/train_options.h"
#include "core/model/model.h"
#include "core/model/model_manifest.h"
#include "core/tensor/safetensors.h"
#include "dist/plan/inventory.h"
#include "dist/plan/warm_start.h"

namespace troupe {

struct ConfiguredModel;

/// What a training run or an evaluation works on. It is the same on every rank and never changes,
/// so all actors may read it.
class Job {
 public:
  /// Reads the data and builds the model. Everything that can be wrong with either is found here.
  explicit Job(config::Document document, const data::PreparationOptions& preparation = {});
  /// A job of no steps, whose dev set is the one to score.
  Job(ConfiguredModel model, const Path& weights, const data::Source& scored,
      const data::PreparationOptions& preparation = {});
  Job(Job&&) = delete;  // The data sets point to the model's encoding.
  ~Job();

  [[nodiscard]] const config::Document& document() const { return *document_; }
  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Network& network() const { return *model_.network; }
  [[nodiscard]] const Inventory& inventory() const { return inventory_; }
  [[nodiscard]] const config::TrainOptions& options() const { return options_; }
  [[nodiscard]] const data::Dataset& train_set() const { return train_set_; }
  /// Empty if there is none.
  [[nodiscard]] const data::Dataset& dev_set() const { return dev_set_; }
  /// What tells these data sets from others, wherever their files lie.
  [[nodiscard]] Facts data_facts() const;
  /// Null without train.init_from or train.continue_from.
  [[nodiscard]] const WarmStart* warm_start() const { return warm_start_.get(); }
  [[nodiscard]] const config::Pretrained& pretrained() const { return pretrained_; }
  /// Gives a share its first values: what the warm start has for it, or else pretrained vectors, an
  /// encoder's weights, or random ones.
  void give_start(Weights& share, Stream& stream) const;
  void give_start(KeyedTable& share, Stream& stream) const;
  /// Null if the job trains.
  [[nodiscard]] const SafetensorsReader* saved_weights() const { return saved_weights_.get(); }
  [[nodiscard]] Seconds timeout() const;

 private:
  std::unique_ptr<config::Document>
      document_;  ///< Apart, so that no user of this needs the schema.
  Model model_;
  data::Dataset train_set_;
  data::Dataset dev_set_;
  Inventory inventory_;
  config::TrainOptions options_;
  std::unique_ptr<WarmStart> warm_start_;
  config::Pretrained pretrained_;
  std::unique_ptr<SafetensorsReader> saved_weights_;
};

}  // namespace troupe
