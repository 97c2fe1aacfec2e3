#pragma once

#include <map>
#include <set>
#include <string>

#include "core/export/onnx_inputs.h"
#include "core/export/saved_parameters.h"

namespace troupe::onnx {

/// What all the layers of one export share.
class Translation {
 public:
  /// With `has_states`, recurrent states over the generated field are inputs and outputs.
  Translation(const ConfiguredModel& model, const Path& folder, bool has_states);

  [[nodiscard]] const ConfiguredModel& model() const { return model_; }
  [[nodiscard]] const SavedParameters& saved() const { return saved_; }
  OnnxGraph& graph() { return graph_; }
  Inputs& inputs() { return inputs_; }

  /// Throws InputError once the values read would not fit in a file.
  ConstView read(const ParameterSpec& spec);
  /// The parameter as it is, added once. A table of raw keys gets a last row of zeros.
  Name weights(const ParameterSpec& spec);

  /// A state before the first position of these sequences: `given`, an input, or `fill`.
  Name start(const LayerSite& site, const std::string& state, const Level& sequences,
             const Name& given, Index width, float fill);
  /// Makes the state's last value an output, if its first is an input.
  void end(const LayerSite& site, const std::string& state, const Rows& last);

 private:
  const ConfiguredModel& model_;
  SavedParameters saved_;
  bool has_states_;
  OnnxGraph graph_;
  Inputs inputs_{model_.encoding, graph_};
  std::set<std::string> added_;  ///< Weights and states.
  Index bytes_ = 0;
};

/// By what follows the layer's name in a reference.
using Outputs = std::map<std::string, Rows>;

/// The layers of the model or of a cell's step, each translated when it is first read. They are
/// known to fit together.
class Layers {
 public:
  using List = google::protobuf::RepeatedPtrField<config::Layer>;

  Layers(Translation& translation, OnnxGraph& graph, const List& layers)
      : translation_(translation), graph_(graph), layers_(layers) {}

  /// Makes these the layers of a step, which also sees the cell's inputs and states by `names`.
  void enter(const config::Layer& cell, Layers& outside, Outputs names);

  Rows read(const std::string& reference);

  [[nodiscard]] Translation& translation() const { return translation_; }
  [[nodiscard]] OnnxGraph& graph() const { return graph_; }

 private:
  Translation& translation_;
  OnnxGraph& graph_;
  const List& layers_;
  const config::Layer* cell_ = nullptr;
  Layers* outside_ = nullptr;
  Outputs names_;
  std::map<std::string, Outputs> translated_;
};

}  // namespace troupe::onnx
