#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/layer_spec.h"

namespace troupe {

class ModelBuilder;

/// By what follows the layer's name in a reference: "" for the main output, ".last" and the like.
using LayerOutputs = std::map<std::string, Value>;

/// Layers that read each other by name: those of the model, or of a cell's step. Each is built when
/// it is first read, so their order does not matter.
class LayerGroup {
 public:
  /// What a step sees besides its own layers.
  struct Surroundings {
    LayerGroup& group;
    const LayerSpec& cell;                 ///< The layer of `group` that the step belongs to.
    std::map<std::string, Value> names;    ///< The cell's inputs and states.
    std::function<Value(Value)> bring_in;  ///< For a value of `group`.
  };

  LayerGroup(std::span<const LayerSpec> layers, ModelBuilder& model,
             const Surroundings* outside = nullptr);

  [[nodiscard]] ModelBuilder& model() const { return model_; }
  [[nodiscard]] bool is_step() const { return outside_ != nullptr; }

  /// The value that a reference such as "states" or "states.last" names.
  Value read(const std::string& reference);
  const LayerOutputs& outputs_of(const LayerSpec& layer);

  /// Throws for a layer that leads to no loss.
  void check_all_read();

 private:
  struct Built {
    std::optional<LayerOutputs> outputs;  ///< Absent while the layer is being built.
    bool is_read = false;
  };

  LayerOutputs build(const LayerSpec& layer);
  [[nodiscard]] std::string key_of(const LayerSpec& layer) const;
  [[nodiscard]] std::vector<std::string> visible_names() const;

  std::span<const LayerSpec> layers_;
  ModelBuilder& model_;
  const Surroundings* outside_;
  std::map<std::string, Built> built_;
};

}  // namespace troupe
