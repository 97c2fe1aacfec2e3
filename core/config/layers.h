#pragma once

#include <map>
#include <string>

#include "core/config/config.pb.h"
#include "core/nn/scope.h"

namespace troupe::config {

/// What a layer can ask of the model around it.
class LayerContext {
 public:
  struct FieldIds {
    Value ids;
    Index count = 0;  ///< Ids are below this.
  };

  virtual ~LayerContext() = default;

  /// The value that a reference such as "states" or "states.last" names.
  virtual Value read(const std::string& reference) = 0;
  virtual FieldIds field(const std::string& name) = 0;
  virtual void note_lookup(Value table, Value ids) = 0;
  virtual void add_head(Value logits, Value targets, Value loss) = 0;
};

/// By what follows the layer's name in a reference: "" for the main output, ".last" and the like.
using LayerOutputs = std::map<std::string, Value>;

/// Turns one layer of a config into calls of core/nn and core/ops.
LayerOutputs build_layer(const Layer& layer, nn::Scope& scope, LayerContext& context);

}  // namespace troupe::config
