#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/model/layer_spec.h"

namespace troupe {

class ModelBuilder;

/// By what follows the layer's name in a reference: "" for the main output, ".last" and the like.
using LayerOutputs = std::map<std::string, Value>;

/// Layers that read each other by name: those of the model, of a cell's step, or of one repeat of a
/// block. Each is built when it is first read, so their order does not matter.
class LayerGroup {
 public:
  /// What a step or a block sees besides its own layers.
  struct Surroundings {
    LayerGroup& group;
    const LayerSpec& owner;                ///< The cell or the block, which is a layer of `group`.
    std::map<std::string, Value> names;    ///< Its inputs and states.
    std::function<Value(Value)> bring_in;  ///< For a value of `group`.
    std::string repeat;                    ///< Such as ".2", which follows a block's name.
  };

  LayerGroup(std::span<const LayerSpec> layers, ModelBuilder& model,
             const Surroundings* outside = nullptr);

  [[nodiscard]] ModelBuilder& model() const { return model_; }
  [[nodiscard]] bool is_inner() const { return outside_ != nullptr; }
  /// Whether it lies in a cell, at any depth.
  [[nodiscard]] bool is_step() const {
    return is_inner() && (outside_->owner.kind == "cell" || outside_->group.is_step());
  }

  /// The value that a reference such as "states" or "states.last" names.
  Value read(const std::string& reference);
  const LayerOutputs& outputs_of(const LayerSpec& layer);

  [[nodiscard]] bool has_built(const std::string& name) const { return built_.contains(name); }

  /// Throws for a layer that leads to no loss, unless it is one of those that are read `elsewhere`.
  void check_all_read(const std::set<std::string>& elsewhere = {});

 private:
  struct Built {
    std::optional<LayerOutputs> outputs;  ///< Absent while the layer is being built.
    bool is_read = false;
  };

  /// What a layer has from the cells and blocks around it.
  struct Inherited {
    std::string name;
    std::string share;
    bool frozen = false;
  };

  LayerOutputs build(const LayerSpec& layer);
  [[nodiscard]] Inherited inherited_by(const LayerSpec& layer) const;
  [[nodiscard]] std::string key_of(const LayerSpec& layer) const;
  [[nodiscard]] std::vector<std::string> visible_names() const;

  std::span<const LayerSpec> layers_;
  ModelBuilder& model_;
  const Surroundings* outside_;
  std::map<std::string, Built> built_;
};

}  // namespace troupe
