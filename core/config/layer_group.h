#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/config/document.h"
#include "core/config/network.h"
#include "core/nn/scope.h"

namespace troupe::config {

/// What a layer can ask of the model around it.
class ModelContext {
 public:
  virtual ~ModelContext() = default;

  [[nodiscard]] virtual const Locations& locations() const = 0;
  [[nodiscard]] virtual ParameterRegistry& parameters() = 0;
  [[nodiscard]] virtual DType dtype() const = 0;

  /// Notes that, once all layers are built, another must have declared one of these parameters too.
  virtual void expect_shared(const std::string& key, std::vector<std::string> names) = 0;

  /// The field's ids are below this.
  [[nodiscard]] virtual Index id_count(const std::string& field) const = 0;
  [[nodiscard]] virtual bool is_raw(const std::string& field) const = 0;
  /// A new leaf for ids of a field, which are looked up in `table` if it is given. `count` is the
  /// number of samples.
  virtual Value read_field(const std::string& field, Network::Reading reading, Value table = {},
                           Index count = 0) = 0;
  virtual void add_head(const std::string& field, Network::Head head) = 0;

  /// Where these sequences are windows of running text, a leaf for a state as the window before
  /// left it, which `carry` must then supply. Otherwise `start`, the user's own, which may be null.
  virtual Value carried_state(LayoutId sequences, Value start, Index width, double fill = 0) = 0;
  /// Does nothing unless `start` is such a leaf.
  virtual void carry(Value start, Value last) = 0;
};

inline bool has_loss(const Layer& layer) { return layer.has_softmax() || layer.has_logistic(); }
inline bool has_bias(const Softmax& softmax) {
  return softmax.has_bias() ? softmax.bias() : !softmax.has_samples();
}
/// The last with a loss, in a config that has one.
inline const Layer& output_layer(const Config& config) {
  return *std::ranges::find_if(config.model().rbegin(), config.model().rend(), has_loss);
}

/// By what follows the layer's name in a reference: "" for the main output, ".last" and the like.
using LayerOutputs = std::map<std::string, Value>;

/// Layers that read each other by name: those of the model, or of a cell's step. Each is built when
/// it is first read, so their order does not matter.
class LayerGroup {
 public:
  using Layers = google::protobuf::RepeatedPtrField<Layer>;

  /// What a step sees besides its own layers.
  struct Surroundings {
    LayerGroup& group;
    const Layer& cell;                     ///< The layer of `group` that the step belongs to.
    std::map<std::string, Value> names;    ///< The cell's inputs and states.
    std::function<Value(Value)> bring_in;  ///< For a value of `group`.
  };

  LayerGroup(const Layers& layers, ModelContext& model, const Surroundings* outside = nullptr);

  [[nodiscard]] ModelContext& model() const { return model_; }
  [[nodiscard]] bool is_step() const { return outside_ != nullptr; }

  /// The value that a reference such as "states" or "states.last" names.
  Value read(const std::string& reference);
  const LayerOutputs& outputs_of(const Layer& layer);

  /// Throws for a layer that leads to no loss.
  void check_all_read();

 private:
  struct Built {
    std::optional<LayerOutputs> outputs;  ///< Absent while the layer is being built.
    bool is_read = false;
  };

  LayerOutputs build(const Layer& layer);
  [[nodiscard]] std::string key_of(const Layer& layer) const;
  [[nodiscard]] std::vector<std::string> visible_names() const;

  const Layers& layers_;
  ModelContext& model_;
  const Surroundings* outside_;
  std::map<std::string, Built> built_;
};

}  // namespace troupe::config
