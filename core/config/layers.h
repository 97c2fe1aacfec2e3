#pragma once

#include "core/config/layer_group.h"

namespace troupe::config {

/// Turns one layer of a config into calls of core/nn and core/ops.
LayerOutputs build_layer(const Layer& layer, nn::Scope& scope, LayerGroup& group);

/// The part of that for a `cell` layer.
LayerOutputs build_cell(const Layer& layer, LayerGroup& group);

}  // namespace troupe::config
