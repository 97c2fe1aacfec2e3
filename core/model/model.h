#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/config/decode_options.h"
#include "core/config/document.h"
#include "core/config/network.h"
#include "core/data/encode/dataset.h"
#include "core/model/model_manifest.h"

namespace troupe {

/// All of a model but its weights: the config, how text becomes ids, and the graph.
struct Model {
  config::Document document;
  data::Encoding encoding;
  std::unique_ptr<config::Network> network;
  config::DecodeOptions decode;
};

/// All the files of a model, the first being the one that marks a folder as a model.
std::vector<Path> model_files(const Path& folder);

/// Writes everything but the weights, which should be there first. A file that is right stays.
void save_model(const Model& model, const Path& folder);

/// `settings` change the stored config, as KEY=VALUE.
Model load_model(const Path& folder, std::span<const std::string> settings = {});

}  // namespace troupe
