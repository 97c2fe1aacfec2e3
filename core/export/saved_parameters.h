#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/config/configured_model.h"
#include "core/optim/saved_keyed_table.h"

namespace troupe {

/// A layer of the config, and the cell whose step it is in, if any.
struct LayerSite {
  /// Such as "states", or "states.gates" in a step.
  [[nodiscard]] std::string name() const;
  /// The key in the config, to blame.
  [[nodiscard]] std::string key() const;

  const config::Layer& layer;
  const config::Layer* cell = nullptr;
};

/// A model's saved tensors, as its layers know them.
class SavedParameters {
 public:
  SavedParameters(const ConfiguredModel& model, const Path& folder)
      : parameters_(model.network->parameters), file_(weights_file(folder)) {}

  /// The parameter with this role, under the name that nn::Scope gave it.
  [[nodiscard]] const ParameterSpec& find(const LayerSite& site, const std::string& role,
                                          const std::string& suffix = "") const;

  [[nodiscard]] ConstView values(const ParameterSpec& spec) const;
  /// Of a table of raw keys: the token of each row.
  [[nodiscard]] std::vector<std::string> tokens(const ParameterSpec& spec) const;

 private:
  const ParameterRegistry& parameters_;
  SafetensorsReader file_;
};

/// Row after row.
std::vector<float> to_floats(ConstView view);

}  // namespace troupe
