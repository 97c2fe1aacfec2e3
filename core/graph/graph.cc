#include "core/graph/graph.h"

#include <algorithm>
#include <utility>

#include "core/graph/op.h"

namespace troupe {

using Origin = LayoutInfo::Origin;

Graph& Value::graph() const {
  if (graph_ == nullptr) throw InputError("a null value was used");
  return *graph_;
}

Type Value::type() const { return graph().type(id_); }

std::vector<Value> Value::inputs() const {
  std::vector<Value> values;
  for (const ValueId input : graph().inputs(graph().producer(id_))) {
    values.emplace_back(graph(), input);
  }
  return values;
}

LayoutId Graph::add_layout(LayoutInfo info) {
  // Layouts that are equal by definition are one layout, so that types can be compared by id.
  const auto same = std::ranges::find_if(layouts_, [&](const LayoutInfo& other) {
    return other.origin == info.origin && other.name == info.name && other.rows == info.rows &&
           other.parent == info.parent && other.unpacked == info.unpacked &&
           other.reversed == info.reversed && other.unstrided == info.unstrided;
  });
  const auto id = static_cast<LayoutId>(same - layouts_.begin());
  if (same == layouts_.end()) layouts_.push_back(std::move(info));
  return id;
}

LayoutId Graph::fixed_layout(Index rows) {
  return add_layout({.origin = Origin::kFixed, .rows = rows});
}

LayoutId Graph::table_layout(std::string name, Index rows) {
  return add_layout({.origin = Origin::kTable, .name = std::move(name), .rows = rows});
}

LayoutId Graph::examples_layout() {
  return add_layout({.origin = Origin::kExamples, .name = "examples"});
}

LayoutId Graph::nested_layout(std::string name, LayoutId parent) {
  return add_layout({.origin = Origin::kNested,
                     .name = std::move(name),
                     .depth = layout(parent).depth + 1,
                     .parent = parent});
}

LayoutId Graph::packed_layout(LayoutId sequences, bool reversed) {
  LayoutInfo info = layout(sequences);
  if (info.origin != Origin::kNested) {
    throw InputError("expected sequences, but the rows are [{}]", describe(sequences));
  }
  info.origin = Origin::kPacked;
  info.unpacked = sequences;
  info.reversed = reversed;
  info.unstrided = LayoutId::kNone;
  return add_layout(std::move(info));
}

LayoutId Graph::strided_layout(LayoutId sequences, Index stride) {
  if (stride == 1) return sequences;
  LayoutInfo info = layout(sequences);
  info.name = fmt::format("{} / {}", info.name, stride);
  info.unstrided = sequences;
  info.stride = stride;
  return add_layout(std::move(info));
}

LayoutId Graph::derived_layout(std::string name) {
  layouts_.push_back({.origin = Origin::kDerived, .name = std::move(name)});
  return static_cast<LayoutId>(layouts_.size() - 1);
}

Value Graph::leaf(std::string name, Type type) {
  leaf_names_.emplace_back(value_count(), std::move(name));
  return append(nullptr, {}, std::span(&type, 1)).front();
}

std::vector<Value> Graph::add(std::shared_ptr<const Op> op, std::span<const Value> inputs) {
  std::vector<ValueId> ids;
  std::vector<Type> types;
  ids.reserve(inputs.size());
  types.reserve(inputs.size());
  for (const Value input : inputs) {
    ids.push_back(own(input));
    types.push_back(input.type());
  }
  try {
    types = op->infer(*this, types);
  } catch (const InputError& error) {
    throw InputError("{}: {}", op->name(), error.what());
  }
  return append(std::move(op), ids, types);
}

Value Graph::open(std::shared_ptr<const Op> op, Type type, std::span<const Value> inputs) {
  std::vector<ValueId> ids{kAbsent};
  std::vector<Type> types{type};
  for (const Value input : inputs) {
    ids.push_back(own(input));
    types.push_back(input.type());
  }
  types = op->infer(*this, types);
  return append(std::move(op), ids, types).front();
}

void Graph::close(Value carry, Value next) {
  const NodeId id = producer(own(carry));
  if (inputs(id).empty() || inputs(id).front() != kAbsent) {
    throw InputError("a state can be given its next value only once");
  }
  if (type(own(next)) != carry.type()) {
    throw InputError("the state is {} before a step and {} after it", describe(carry.type()),
                     describe(next.type()));
  }
  inputs_[nodes_[id].first_input] = next.id();
}

std::span<const ValueId> Graph::inputs(NodeId id) const {
  return std::span(inputs_).subspan(nodes_[id].first_input, nodes_[id].input_count);
}

const LayoutInfo& Graph::layout(LayoutId id) const {
  return layouts_.at(static_cast<std::size_t>(id));
}

bool Graph::is_table(ValueId id) const {
  return !nodes_[producers_[id]].op && layout(types_[id].layout).origin == Origin::kTable;
}

const std::string& Graph::leaf_name(ValueId id) const {
  return std::ranges::lower_bound(leaf_names_, id, {}, &std::pair<ValueId, std::string>::first)
      ->second;
}

std::vector<bool> Graph::ancestors(std::span<const Value> values) const {
  std::vector<bool> reached(nodes_.size());
  std::vector<ValueId> pending;
  for (const Value value : values) pending.push_back(own(value));
  while (!pending.empty()) {
    if (pending.back() == kAbsent) throw InputError("a state was never given its next value");
    const NodeId id = producer(pending.back());
    pending.pop_back();
    if (reached[id]) continue;
    reached[id] = true;
    pending.insert(pending.end(), inputs(id).begin(), inputs(id).end());
  }
  return reached;
}

std::string Graph::describe(Type type) const {
  return fmt::format("{}{} [{}, {}]", type.kind == Kind::kSparseRows ? "sparse " : "",
                     name_of(type.dtype), describe(type.layout), type.width);
}

std::string Graph::describe(LayoutId id) const {
  const LayoutInfo& info = layout(id);
  if (info.has_known_rows()) return std::to_string(info.rows);
  if (info.parent == LayoutId::kNone) return info.name;
  return fmt::format("{}, {}{}", describe(info.parent), info.name,
                     info.origin == Origin::kPacked ? " by step" : "");
}

ValueId Graph::own(Value value) const {
  if (&value.graph() != this) throw InputError("a value of another graph was used");
  return value.id();
}

std::vector<Value> Graph::append(std::shared_ptr<const Op> op, std::span<const ValueId> inputs,
                                 std::span<const Type> types) {
  const NodeId id = node_count();
  nodes_.push_back({.op = std::move(op),
                    .first_input = static_cast<std::int32_t>(inputs_.size()),
                    .input_count = static_cast<std::int32_t>(inputs.size()),
                    .first_output = value_count(),
                    .output_count = static_cast<std::int32_t>(types.size())});
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  std::vector<Value> outputs;
  for (const Type& type : types) {
    outputs.emplace_back(*this, value_count());
    types_.push_back(type);
    producers_.push_back(id);
  }
  return outputs;
}

}  // namespace troupe
