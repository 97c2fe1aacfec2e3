#pragma once

#include <string>
#include <vector>

#include "core/model/layer_spec.h"

namespace troupe {

/// Programs may feed an ONNX graph and read it by position, so version 1 of the interface fixes an
/// order: that of a depth-first walk from the last head through the layers that each layer reads.
///
/// The walk ends at a kind of layer that is newer than that version. What lies behind one is found
/// from the graph, and comes after the rest. So a new kind of layer needs nothing here.
struct InputOrder {
  /// Fields, and recurrent states such as "lower.h", as the walk first meets them.
  std::vector<std::string> inputs;
  /// As the walk leaves them, which is the order in which their states are outputs.
  std::vector<std::string> layers;
};

/// `stepped_field` is the generated field if the states along it are inputs, and otherwise empty.
InputOrder input_order(const ModelSpec& spec, const std::string& last_head,
                       const std::string& stepped_field);

}  // namespace troupe
