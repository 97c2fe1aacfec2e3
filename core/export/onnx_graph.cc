#include "core/export/onnx_graph.h"

#include <algorithm>
#include <set>

#include "core/base/error.h"

namespace troupe::onnx {
namespace {

struct AttributeSetter {
  using Type = AttributeProto::Type;

  Type operator()(Index value) const {
    out.set_i(value);
    return AttributeProto::INT;
  }
  Type operator()(float value) const {
    out.set_f(value);
    return AttributeProto::FLOAT;
  }
  Type operator()(const std::string& value) const {
    out.set_s(value);
    return AttributeProto::STRING;
  }
  Type operator()(const Ints& values) const {
    out.mutable_ints()->Assign(values.begin(), values.end());
    return AttributeProto::INTS;
  }
  Type operator()(const std::vector<float>& values) const {
    out.mutable_floats()->Assign(values.begin(), values.end());
    return AttributeProto::FLOATS;
  }
  Type operator()(const std::vector<std::string>& values) const {
    out.mutable_strings()->Assign(values.begin(), values.end());
    return AttributeProto::STRINGS;
  }
  Type operator()(const TensorProto* value) const {
    *out.mutable_t() = *value;
    return AttributeProto::TENSOR;
  }
  Type operator()(const GraphProto* value) const {
    *out.mutable_g() = *value;
    return AttributeProto::GRAPH;
  }

  AttributeProto& out;
};

void describe(ValueInfoProto& info, const Name& name, ElementType type, const Shape& shape) {
  info.set_name(name);
  ValueInfoProto::TensorType& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type);
  ValueInfoProto::Shape& dims = *tensor.mutable_shape();
  for (const Dimension& dimension : shape) {
    ValueInfoProto::Dimension& dim = *dims.add_dim();
    if (const auto* size = std::get_if<Index>(&dimension)) dim.set_dim_value(*size);
    const auto* varying = std::get_if<std::string>(&dimension);
    if (varying != nullptr && !varying->empty()) dim.set_dim_param(*varying);
  }
}

void note_reads(const NodeProto& node, std::set<Name>& needed) {
  needed.insert(node.input().begin(), node.input().end());
  for (const AttributeProto& attribute : node.attribute()) {
    for (const NodeProto& inner : attribute.g().node()) note_reads(inner, needed);
  }
}

}  // namespace

OnnxGraph OnnxGraph::make_body() const {
  OnnxGraph body;
  body.shared_ = shared_;
  return body;
}

void OnnxGraph::check_free(const Name& name) const {
  const auto has_name = [&](const auto& value) { return value.name() == name; };
  if (std::ranges::any_of(proto_.input(), has_name) ||
      std::ranges::any_of(proto_.output(), has_name) ||
      std::ranges::count(shared_->weights, name, &Weights::name) > 0) {
    throw InputError("two tensors would be named '{}'; rename the field or the layer", name);
  }
}

Name OnnxGraph::add_input(const Name& name, ElementType type, const Shape& shape) {
  check_free(name);
  describe(*proto_.add_input(), name, type, shape);
  return name;
}

void OnnxGraph::add_output(const Name& name, const Name& value, const Shape& shape,
                           ElementType type) {
  check_free(name);
  op("Identity", {value});
  proto_.mutable_node()->rbegin()->set_output(0, name);
  describe(*proto_.add_output(), name, type, shape);
}

Name OnnxGraph::add_weights(Weights weights) {
  check_free(weights.name);
  return shared_->weights.emplace_back(std::move(weights)).name;
}

Name OnnxGraph::add_weights(const Ints& shape, std::vector<float> values) {
  const auto kept = std::make_shared<std::vector<float>>(std::move(values));
  return add_weights({new_name(), shape, [kept](const Weights::Sink& sink) { sink(*kept); }});
}

Names OnnxGraph::add_node(const std::string& type, const Names& inputs, int outputs,
                          const std::vector<Attribute>& attributes) {
  NodeProto& node = *proto_.add_node();
  node.set_op_type(type);
  if (type == "LabelEncoder") node.set_domain(kMlDomain);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  while (node.output_size() < outputs) node.add_output(new_name());
  for (const auto& [name, value] : attributes) {
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(std::visit(AttributeSetter{attribute}, value));
  }
  return {node.output().begin(), node.output().end()};
}

Name OnnxGraph::constant(ElementType type, const Ints& shape, std::span<const std::byte> bytes) {
  TensorProto tensor;
  tensor.set_data_type(type);
  tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  tensor.set_raw_data(bytes.data(), bytes.size());
  return op("Constant", {}, {{"value", &tensor}});
}

Name OnnxGraph::real(float value) {
  return constant(FLOAT, {}, std::as_bytes(std::span(&value, 1)));
}

Name OnnxGraph::integer(Index value) {
  return constant(INT64, {}, std::as_bytes(std::span(&value, 1)));
}

Name OnnxGraph::ints(const Ints& values) {
  return constant(INT64, {std::ssize(values)}, std::as_bytes(std::span(values)));
}

Name OnnxGraph::concat(const Names& parts, Index axis) {
  return parts.size() == 1 ? parts.front() : op("Concat", parts, {{"axis", axis}});
}

Name OnnxGraph::slice(const Name& x, Index axis, Index first, Index count) {
  return op("Slice", {x, ints({first}), ints({first + count}), ints({axis})});
}

Name OnnxGraph::range(const Name& size) {
  return op("Range", {integer(0), op("Squeeze", {size, ints({0})}), integer(1)});
}

Name OnnxGraph::spread(const Name& x, const Name& rows, Index width) {
  return op("Expand", {x, concat({rows, ints({width})}, 0)});
}

FinishedGraph OnnxGraph::finish() && {
  std::set<Name> needed;
  for (const ValueInfoProto& output : proto_.output()) needed.insert(output.name());
  const auto is_needed = [&](const Name& name) { return needed.contains(name); };
  for (int at = proto_.node_size() - 1; at >= 0; --at) {
    if (std::ranges::any_of(proto_.node(at).output(), is_needed)) {
      note_reads(proto_.node(at), needed);
    } else {
      proto_.mutable_node()->DeleteSubrange(at, 1);
    }
  }
  FinishedGraph finished{std::move(proto_), shared_->weights};
  std::erase_if(finished.weights, [&](const Weights& one) { return !is_needed(one.name); });
  return finished;
}

}  // namespace troupe::onnx
