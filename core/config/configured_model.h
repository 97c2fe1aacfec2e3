#pragma once

#include <span>
#include <string>

#include "core/config/document.h"
#include "core/model/model.h"
#include "core/model/model_manifest.h"

namespace troupe {

/// A model with the config that describes it, which is the form that it is saved in.
struct ConfiguredModel : Model {
  config::Document document;
  Temperatures temperatures;  ///< The network has them built in.
};

/// Writes everything but the weights, which should be there first. A file that is right stays.
void save_model(const Model& model, const config::Document& document,
                const Temperatures& temperatures, const Path& folder);

/// `settings` change the stored config, as KEY=VALUE.
ConfiguredModel load_model(const Path& folder, std::span<const std::string> settings = {});

}  // namespace troupe
