#pragma once

#include <map>
#include <span>
#include <string>

#include "core/export/exported_model.h"
#include "core/export/onnx_lowering.h"

namespace troupe::onnx {

/// The ONNX graph of some of a model's values, as it is seen from outside. It ties the leaves to
/// inputs and weights, and gives values their padded shapes.
class Interface {
 public:
  /// There may be no outputs of the graph's, as in the start of a decoder without states.
  Interface(const ExportedModel& model, std::span<const Value> outputs);
  Interface(Interface&&) = delete;

  /// Makes an input of each field that the outputs need, and of the lengths of its levels. Returns
  /// false if they need none, so that no input tells the number of examples yet.
  bool add_fields();
  /// Starts each of the model's `states` as a stream of text does.
  void fill_states();

  /// [batch, the length of each level, width], for a layout that has its level by now.
  [[nodiscard]] Shape shape_of(Type type) const;
  /// An input of real values.
  void add_input(const Name& name, Value leaf, const Shape& shape);
  void add_output(const Name& name, Value value);

  [[nodiscard]] OnnxGraph& onnx() { return onnx_; }
  [[nodiscard]] Lowering& lowering() { return lowering_; }

 private:
  Name add_parameter(const ParameterSpec& spec);
  void add_field(const ExportedModel::Input& input);
  Name rows_of_keys(const Name& keys, const ParameterSpec& table);

  const ExportedModel& model_;
  const Graph& graph_;
  std::vector<bool> needed_;  ///< By node.
  OnnxGraph onnx_;
  Lowering lowering_;
  std::map<int, Name> fields_;
};

}  // namespace troupe::onnx
