#include "core/export/onnx_inputs.h"

#include <algorithm>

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

std::vector<Dimension> shape_of(const Level* level) {
  if (level == nullptr) return {"batch"};
  std::vector<Dimension> shape = shape_of(level->parent);
  shape.emplace_back(level->dimension);
  return shape;
}

}  // namespace

Name unfold(OnnxGraph& graph, const Rows& x) {
  return graph.op("Reshape", {x.name, graph.concat({x.level->extent, graph.ints({x.width})}, 0)});
}

Rows fold(OnnxGraph& graph, const Name& sequences, const Level* level, Index width) {
  return {graph.reshape(sequences, {-1, width}), level, width};
}

Name has_positions(OnnxGraph& graph, const Level& level) {
  return graph.unsqueeze(graph.op("Greater", {level.lengths, graph.integer(0)}), 1);
}

const Rows& Inputs::read(const std::string& field) {
  if (const auto known = fields_.find(field); known != fields_.end()) return known->second;
  const data::Field& options = encoding_.field(field);
  std::vector<Dimension> shape = shape_of(nullptr);
  for (const std::string& each : options.levels()) {
    shape.emplace_back(stem_of(each, encoding_) + "_length");
  }
  const Name values = graph_.add_input(field, type_of(options), shape);
  const Level* innermost = nullptr;
  for (const std::string& each : options.levels()) innermost = &level(each, innermost, values);
  return fields_[field] = {graph_.reshape(values, {-1}), innermost, 1};
}

const Level& Inputs::level(const std::string& name, const Level* parent, const Name& values) {
  const auto [entry, is_new] = levels_.try_emplace(name);
  Level& level = entry->second;
  if (!is_new) return level;
  OnnxGraph& g = graph_;
  const std::string stem = stem_of(name, encoding_);
  const std::vector<Dimension> outer = shape_of(parent);
  const Index axis = std::ssize(outer);
  level.parent = parent;
  level.dimension = stem + "_length";
  level.lengths = g.reshape(g.add_input(stem + "_lengths", INT64, outer), {-1});
  const Name padded = g.op("Shape", {values}, {{"start", axis}, {"end", axis + 1}});
  level.extent = g.concat({g.op("Shape", {level.lengths}), padded}, 0);

  const Name count = g.op("Squeeze", {padded, g.ints({0})});
  const Name places = g.reshape(g.op("Range", {g.integer(0), count, g.integer(1)}), {1, -1, 1});
  const Name lengths = g.reshape(level.lengths, {-1, 1, 1});
  level.is_real = g.op("Less", {places, lengths});
  level.is_first = g.op("And", {level.is_real, g.op("Equal", {places, g.integer(0)})});
  level.is_last = g.op("Equal", {places, g.op("Sub", {lengths, g.integer(1)})});
  return level;
}

}  // namespace troupe::onnx
