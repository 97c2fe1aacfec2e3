#pragma once

#include <memory>

#include "core/data/encode/encoding.h"
#include "core/decode/decode_options.h"
#include "core/model/network.h"

namespace troupe {

/// All of a model but its weights: how text becomes ids, the graph, and how it answers.
/// core/config/configured_model.h loads one.
struct Model {
  data::Encoding encoding;
  std::unique_ptr<Network> network;
  DecodeOptions decode;
};

}  // namespace troupe
