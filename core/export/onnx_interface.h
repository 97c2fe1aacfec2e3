#pragma once

#include <span>
#include <string>

#include "core/export/exported_model.h"
#include "core/export/onnx_lowering.h"

namespace troupe::onnx {

/// The inputs that are `given`, and then any others that the outputs need: fields, and with
/// `has_states` the model's states.
Names inputs_for(const ExportedModel& model, std::span<const Value> outputs,
                 bool has_states = false, Names given = {});

/// The ONNX graph of some of a model's values, as it is seen from outside. It ties the leaves to
/// inputs and weights, and gives values their padded shapes.
class Interface {
 public:
  /// `outputs` may be empty, as in the start of a decoder without states.
  Interface(const ExportedModel& model, std::span<const Value> outputs);
  Interface(Interface&&) = delete;

  /// Makes an input of each of these fields and states. A field brings the lengths of its levels,
  /// and the first one tells the number of examples.
  void add_inputs(const Names& names);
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
  void add_field(int index);
  /// Binds the leaf, unless it is that of a group with fields that are yet to be added.
  void bind_once_whole(const ExportedModel::Input& use);
  Name hash_of_crosses(const Name& ids, const ColumnCrosses& crosses);
  Name rows_of_words(const Name& starts, int ids_field);
  Name apply_statistics(const Name& rows, const data::Field& field);
  Name rows_of_keys(const Name& keys, const ParameterSpec& table);

  const ExportedModel& model_;
  const Graph& graph_;
  std::vector<bool> needed_;  ///< By node.
  OnnxGraph onnx_;
  Lowering lowering_;
  std::map<int, Name> rows_of_fields_;
  bool has_batch_size_ = false;
};

}  // namespace troupe::onnx
