#pragma once

// The layers `block` and `cell`. Each is a layer of `group`, and builds a group of its own from the
// layers that it holds.

#include "core/model/layer_group.h"

namespace troupe {

LayerOutputs build_block(const LayerSpec& layer, LayerGroup& group);
LayerOutputs build_cell(const LayerSpec& layer, LayerGroup& group);

}  // namespace troupe
