#pragma once

#include "core/export/onnx_translation.h"

namespace troupe::onnx {

/// Adds the nodes of one layer to the graph of its group. docs/layers.md says what each must give.
Outputs translate_layer(const LayerSite& site, Layers& group);

/// The part of that for the recurrent layers, their single steps, and `cell`.
Outputs translate_stateful_layer(const LayerSite& site, Layers& group);

}  // namespace troupe::onnx
