#pragma once

// The kinds of layer. Each is a function and a row of the table in layers.cc, and has a message of
// its options in core/config/config.proto.

#include "core/heads/head_kinds.h"
#include "core/model/layer_group.h"

namespace troupe {

/// Turns a layer, which may be a head, into calls of core/nn and core/ops.
LayerOutputs build_layer(const LayerSpec& layer, nn::Scope& scope, LayerGroup& group);

/// Those that it takes as inputs, each with its option as the key.
std::vector<FieldUse> fields_read_by(const LayerSpec& layer);

/// Null if the layer is no head.
const HeadKind* head_kind_of(const LayerSpec& layer);

}  // namespace troupe
