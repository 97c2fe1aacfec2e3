#include "core/export/onnx_interface.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace troupe::onnx {
namespace {

ElementType type_of(const data::Field& field) {
  if (field.is_raw()) return STRING;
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

Names inputs_for(const ExportedModel& model, std::span<const Value> outputs, bool has_states,
                 Names given) {
  const Graph& graph = model.parameters.graph();
  const std::vector<bool> needed = graph.ancestors(outputs);
  const auto is_given = [&](const Name& name) { return std::ranges::count(given, name) > 0; };
  const auto add = [&](const Name& name) {
    if (!is_given(name)) given.push_back(name);
  };
  const auto name_of_field = [&](const ExportedModel::Input& input) {
    return model.encoding.fields[input.field].name;
  };
  for (const ExportedModel::Input& input : model.inputs) {
    if (needed[graph.producer(input.leaf.id())]) add(name_of_field(input));
  }
  // Of some fields only the shape is needed, as where rows are expanded along their sequences.
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    if (!needed[graph.producer(id)]) continue;
    Names shaped;
    for (const ExportedModel::Input& input : model.inputs) {
      const std::vector<LayoutId> levels = levels_of(graph, input.leaf.type().layout);
      if (std::ranges::count(levels, graph.type(id).layout) > 0) {
        shaped.push_back(name_of_field(input));
      }
    }
    if (!shaped.empty() && std::ranges::none_of(shaped, is_given)) add(shaped.front());
  }
  for (const ExportedModel::State& state : model.states) {
    if (has_states && needed[graph.producer(state.before.id())]) add(state.input_name());
  }
  return given;
}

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

void Interface::add_inputs(const Names& names) {
  for (const Name& name : names) {
    if (const std::optional<int> field = model_.encoding.find(name)) {
      add_field(*field);
      continue;
    }
    const Value before =
        std::ranges::find(model_.states, name, &ExportedModel::State::input_name)->before;
    add_input(name, before, shape_of(before.type()));
  }
}

void Interface::fill_states() {
  for (const ExportedModel::State& state : model_.states) {
    const Type type = state.before.type();
    lowering_.bind(state.before, onnx_.spread(onnx_.real(static_cast<float>(state.fill)),
                                              lowering_.rows(type.layout), type.width));
  }
}

void Interface::add_field(int index) {
  const data::Field& field = model_.encoding.fields[index];
  const Value leaf = std::ranges::find(model_.inputs, index, &ExportedModel::Input::field)->leaf;
  const std::vector<LayoutId> levels = levels_of(graph_, leaf.type().layout);
  const auto stem = [&](LayoutId level) {
    return stem_of(graph_.layout(level).name, model_.encoding);
  };
  Shape shape{"batch"};
  for (const LayoutId level : levels) shape.emplace_back(stem(level) + "_length");
  Shape with_width = shape;
  if (field.width > 1) with_width.emplace_back(field.width);
  const Name values = onnx_.add_input(field.name, type_of(field), with_width);
  if (!std::exchange(has_batch_size_, true)) lowering_.bind_batch_size(onnx_.size(values, 0));
  for (auto dimension = shape.begin(); const LayoutId level : levels) {
    ++dimension;
    if (lowering_.has_level(level)) continue;
    const Name lengths =
        onnx_.add_input(stem(level) + "_lengths", INT64, {shape.begin(), dimension});
    lowering_.bind_level(level, Level::of(onnx_, {shape.begin(), dimension + 1}, values, lengths));
  }

  Name rows = onnx_.reshape(values, type_of(field) == FLOAT ? Ints{-1, field.width} : Ints{-1});
  if (field.encoder && field.encoder->part == data::EncoderField::Part::kWordStarts) {
    rows = rows_of_words(values, field.encoder->ids_field);
  }
  if (field.needs_statistics()) rows = apply_statistics(rows, field);
  rows_of_fields_[index] = rows;
  for (const ExportedModel::Input& use : model_.inputs) {
    if (use.field == index && needed_[graph_.producer(use.leaf.id())]) bind_once_whole(use);
  }
}

void Interface::bind_once_whole(const ExportedModel::Input& use) {
  std::vector<ExportedModel::Input> members;
  for (const ExportedModel::Input& member : model_.inputs) {
    if (member.leaf != use.leaf) continue;
    if (!rows_of_fields_.contains(member.field)) return;
    members.push_back(member);
  }
  Names columns;
  for (const ExportedModel::Input& member : members) {
    Name& rows = columns.emplace_back(rows_of_fields_.at(member.field));
    if (member.first_row > 0) rows = onnx_.op("Add", {rows, onnx_.integer(member.first_row)});
    if ((members.size() > 1 || use.crosses != nullptr) && !is_real(use.leaf.type().dtype)) {
      rows = onnx_.unsqueeze(rows, 1);
    }
  }
  const Name joined = onnx_.concat(columns, 1);
  if (use.crosses != nullptr) {
    return lowering_.bind(use.leaf, hash_of_crosses(joined, *use.crosses));
  }
  const bool is_keys = type_of(model_.encoding.fields[use.field]) == STRING;
  lowering_.bind(use.leaf,
                 is_keys ? rows_of_keys(joined, model_.parameters.spec(use.table)) : joined);
}

Name Interface::hash_of_crosses(const Name& ids, const ColumnCrosses& crosses) {
  const auto term = [&](const Ints& columns, Index factor) {
    const Name chosen = onnx_.op("Gather", {ids, onnx_.ints(columns)}, {{"axis", Index{1}}});
    return onnx_.op("Mul", {chosen, onnx_.integer(factor)});
  };
  const Name sum = onnx_.op("Add", {term(crosses.left, ColumnCrosses::kLeftFactor),
                                    term(crosses.right, ColumnCrosses::kRightFactor)});
  const Name rows = onnx_.op(
      "Mod", {onnx_.op("Add", {sum, onnx_.ints(crosses.offsets)}), onnx_.integer(crosses.buckets)});
  return crosses.size() == 1 ? onnx_.reshape(rows, {-1}) : rows;
}

/// The places count within each example, and the padded rows of all examples lie in one matrix.
Name Interface::rows_of_words(const Name& starts, int ids_field) {
  const Value ids = std::ranges::find(model_.inputs, ids_field, &ExportedModel::Input::field)->leaf;
  const Level& pieces = lowering_.level(ids.type().layout);
  const Name firsts =
      onnx_.op("Mul", {onnx_.range(pieces.count), onnx_.slice(pieces.extent, 0, 1, 1)});
  return onnx_.reshape(onnx_.op("Add", {starts, onnx_.unsqueeze(firsts, 1)}), {-1});
}

Name Interface::apply_statistics(const Name& rows, const data::Field& field) {
  const data::NumberStatistics& statistics = model_.encoding.statistics.at(field.name);
  const auto constant = [&](const auto& numbers) {
    return onnx_.add_weights({std::ssize(numbers)}, {numbers.begin(), numbers.end()});
  };
  if (field.standardize) {
    // A float would round the mean of large numbers, such as times, by much of their deviation.
    std::vector<double> rests = statistics.means;
    for (double& mean : rests) mean -= static_cast<float>(mean);
    const Name centred =
        onnx_.op("Sub", {onnx_.op("Sub", {rows, constant(statistics.means)}), constant(rests)});
    Name scaled = onnx_.op("Div", {centred, constant(statistics.deviations)});
    if (!field.impute) return scaled;
    return onnx_.op("Where", {onnx_.op("IsNaN", {rows}), constant(std::vector{0.0}), scaled});
  }
  // The last boundary is passed by no number, and is there so that the list is never empty.
  std::vector<float> boundaries = statistics.boundaries;
  boundaries.push_back(std::numeric_limits<float>::quiet_NaN());
  const Name passed = onnx_.cast(onnx_.op("GreaterOrEqual", {rows, constant(boundaries)}), INT64);
  return onnx_.op("ReduceSum", {passed, onnx_.ints({1})}, {{"keepdims", Index{0}}});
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
