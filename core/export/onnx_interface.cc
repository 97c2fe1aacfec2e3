#include "core/export/onnx_interface.h"

#include <algorithm>
#include <numeric>

namespace troupe::onnx {
namespace {

ElementType type_of(const data::Field& field) {
  if (field.content == data::Content::kKeys) return STRING;
  return field.content == data::Content::kNumbers ? FLOAT : INT64;
}

/// Aligned fields share a level, which is named after the first of them.
std::string stem_of(const std::string& level, const data::Encoding& encoding) {
  for (const data::Field& field : encoding.fields) {
    const std::vector<std::string> levels = field.levels();
    const auto found = std::ranges::find(levels, level);
    if (found != levels.end()) return field.name + (found == levels.begin() ? "" : "_word");
  }
  return level;
}

/// The nested layouts down to this one, outermost first.
std::vector<LayoutId> levels_of(const Graph& graph, LayoutId layout) {
  std::vector<LayoutId> levels;
  for (; graph.layout(layout).origin == LayoutInfo::Origin::kNested;
       layout = graph.layout(layout).parent) {
    levels.insert(levels.begin(), layout);
  }
  return levels;
}

}  // namespace

Interface::Interface(const ExportedModel& model, std::span<const Value> outputs)
    : model_(model),
      graph_(model.parameters.graph()),
      needed_(graph_.ancestors(outputs)),
      lowering_(model.parameters.graph(), outputs, onnx_,
                [&model](Value value) { return model.saved->evaluate(value); }) {
  for (int index = 0; const Value leaf : model.parameters.leaves()) {
    const ParameterSpec& spec = model.parameters.spec(index++);
    if (needed_[graph_.producer(leaf.id())]) lowering_.bind(leaf, add_parameter(spec));
  }
}

/// A table of raw keys gets a last row of zeros, for the keys that it lacks.
Name Interface::add_parameter(const ParameterSpec& spec) {
  const SavedParameters& saved = *model_.saved;
  const Index spare_rows = spec.admission ? 1 : 0;
  return onnx_.add_weights({spec.name,
                            {saved.tensor(spec).rows() + spare_rows, spec.cols()},
                            [&saved, &spec, spare_rows](const Weights::Sink& sink) {
                              saved.read(spec, sink);
                              if (spare_rows > 0) sink(std::vector<float>(spec.cols()));
                            }});
}

bool Interface::add_fields() {
  for (const ExportedModel::Input& input : model_.inputs) {
    if (needed_[graph_.producer(input.leaf.id())]) add_field(input);
  }
  // Of some fields only the shape is needed, as where rows are expanded along their sequences.
  for (ValueId id = 0; id < graph_.value_count(); ++id) {
    if (!needed_[graph_.producer(id)]) continue;
    const LayoutId layout = graph_.type(id).layout;
    for (const ExportedModel::Input& input : model_.inputs) {
      const std::vector<LayoutId> levels = levels_of(graph_, input.leaf.type().layout);
      if (!lowering_.has_level(layout) && std::ranges::count(levels, layout) > 0) add_field(input);
    }
  }
  return !fields_.empty();
}

void Interface::fill_states() {
  for (const ExportedModel::State& state : model_.states) {
    const Type type = state.before.type();
    lowering_.bind(state.before, onnx_.spread(onnx_.real(static_cast<float>(state.fill)),
                                              lowering_.rows(type.layout), type.width));
  }
}

void Interface::add_field(const ExportedModel::Input& input) {
  const data::Field& field = model_.encoding.fields[input.field];
  const std::vector<LayoutId> levels = levels_of(graph_, input.leaf.type().layout);
  const auto stem = [&](LayoutId level) {
    return stem_of(graph_.layout(level).name, model_.encoding);
  };
  if (!fields_.contains(input.field)) {
    Shape shape{"batch"};
    for (const LayoutId level : levels) shape.emplace_back(stem(level) + "_length");
    const Name values = onnx_.add_input(field.name, type_of(field), shape);
    if (fields_.empty()) lowering_.bind_batch_size(onnx_.size(values, 0));
    fields_[input.field] = values;
    for (auto dimension = shape.begin(); const LayoutId level : levels) {
      ++dimension;
      if (lowering_.has_level(level)) continue;
      const Name lengths =
          onnx_.add_input(stem(level) + "_lengths", INT64, {shape.begin(), dimension});
      lowering_.bind_level(level,
                           Level::of(onnx_, {shape.begin(), dimension + 1}, values, lengths));
    }
  }
  Name rows = onnx_.reshape(fields_[input.field], type_of(field) == FLOAT ? Ints{-1, 1} : Ints{-1});
  if (type_of(field) == STRING) rows = rows_of_keys(rows, model_.parameters.spec(input.table));
  lowering_.bind(input.leaf, rows);
}

Name Interface::rows_of_keys(const Name& keys, const ParameterSpec& table) {
  const std::vector<std::string> tokens = model_.saved->tokens(table);
  if (tokens.empty()) throw InputError("training gave no key a row of '{}'", table.name);
  Ints rows(tokens.size());
  std::iota(rows.begin(), rows.end(), 0);
  return onnx_.op(
      "LabelEncoder", {keys},
      {{"keys_strings", tokens}, {"values_int64s", rows}, {"default_int64", std::ssize(rows)}});
}

Shape Interface::shape_of(Type type) const {
  const bool has_sequences = graph_.layout(type.layout).depth > 0;
  Shape shape = has_sequences ? lowering_.level(type.layout).dimensions : Shape{"batch"};
  shape.emplace_back(type.width);
  return shape;
}

void Interface::add_input(const Name& name, Value leaf, const Shape& shape) {
  onnx_.add_input(name, FLOAT, shape);
  lowering_.bind(leaf, onnx_.reshape(name, {-1, leaf.type().width}));
}

void Interface::add_output(const Name& name, Value value) {
  const Type type = value.type();
  Name tensor = lowering_(value);
  if (graph_.layout(type.layout).depth > 0) {
    const Name sizes = lowering_.level(type.layout).sizes;
    tensor = onnx_.op("Reshape", {tensor, onnx_.concat({sizes, onnx_.ints({type.width})}, 0)});
  }
  onnx_.add_output(name, tensor, shape_of(type));
}

}  // namespace troupe::onnx
