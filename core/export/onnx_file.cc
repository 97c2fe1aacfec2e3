#include "core/export/onnx_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/data/io/text.h"
#include "core/export/output_file.h"

namespace troupe::onnx {
namespace {

// ONNX 1.12 has these, and its opset is the first with LayerNormalization.
constexpr int kIrVersion = 8;
constexpr int kOpset = 17;
constexpr int kMlOpset = 2;
// Of the names, shapes and properties that docs/export.md describes.
constexpr int kInterfaceVersion = 1;

// A message of Protocol Buffers ends at 2 GiB. The rest is room for the tensors' names and shapes.
constexpr Index kMostMessageBytes = std::numeric_limits<int>::max() - (16 << 20);
// External tensors start on a page, so that a runtime can map them.
constexpr Index kAlignment = 4096;

Path data_file(const Path& path) { return Path(path) += ".data"; }

Index bytes_of(const Weights& weights) {
  return std::reduce(weights.shape.begin(), weights.shape.end(), Index{sizeof(float)},
                     std::multiplies());
}

void set_property(Property& property, const std::string& key, const std::string& value) {
  property.set_key(key);
  property.set_value(value);
}

ModelProto model_without_weights(GraphProto graph, const Metadata& metadata) {
  ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("troupe");
  model.set_model_version(kInterfaceVersion);
  model.add_opset_import()->set_version(kOpset);
  if (std::ranges::any_of(graph.node(), &NodeProto::has_domain)) {
    ModelProto::OperatorSet& ml = *model.add_opset_import();
    ml.set_domain(kMlDomain);
    ml.set_version(kMlOpset);
  }
  *model.mutable_graph() = std::move(graph);
  for (const auto& [key, value] : metadata) set_property(*model.add_metadata_props(), key, value);
  return model;
}

std::string line_about(std::string_view role, const ValueInfoProto& value) {
  const auto& tensor = value.type().tensor_type();
  std::vector<std::string> shape;
  for (const auto& dim : tensor.shape().dim()) {
    shape.push_back(dim.has_dim_value() ? std::to_string(dim.dim_value()) : dim.dim_param());
  }
  return fmt::format("\n  {:6} {}: {} [{}]", role, value.name(),
                     data::lowercase(ElementType_Name(tensor.elem_type())), fmt::join(shape, ", "));
}

}  // namespace

OnnxFile::OnnxFile(const Path& path, FinishedGraph graph, const Metadata& metadata,
                   bool is_external)
    : path_(path), model_(cleared_for_export(path)) {
  for (const auto& input : graph.proto.input()) interface_ += line_about("input", input);
  for (const auto& output : graph.proto.output()) interface_ += line_about("output", output);

  ModelProto model = model_without_weights(std::move(graph.proto), metadata);
  auto bytes = static_cast<Index>(model.ByteSizeLong());
  if (bytes > kMostMessageBytes) {
    throw InputError("the vocabularies and raw keys alone are over the 2 GiB of an ONNX file");
  }
  for (const Weights& weights : graph.weights) bytes += bytes_of(weights);
  if (is_external || bytes > kMostMessageBytes) data_.emplace(cleared_for_export(data_file(path)));
  for (const Weights& weights : graph.weights) {
    add_weights(weights, *model.mutable_graph()->add_initializer());
  }
  if (data_) data_->file().sync();
  model_.file().write(model.SerializeAsString());
  model_.file().sync();
}

void OnnxFile::add_weights(const Weights& weights, TensorProto& tensor) {
  tensor.set_name(weights.name);
  tensor.set_data_type(FLOAT);
  tensor.mutable_dims()->Assign(weights.shape.begin(), weights.shape.end());
  if (!data_) {
    std::string& raw = *tensor.mutable_raw_data();
    raw.reserve(bytes_of(weights));
    weights.read([&](std::span<const float> values) {
      raw.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    });
    return;
  }
  File& file = data_->file();
  file.write(std::string((kAlignment - file.size() % kAlignment) % kAlignment, '\0'));
  tensor.set_data_location(TensorProto::EXTERNAL);
  set_property(*tensor.add_external_data(), "location", data_file(path_).filename().string());
  set_property(*tensor.add_external_data(), "offset", std::to_string(file.size()));
  set_property(*tensor.add_external_data(), "length", std::to_string(bytes_of(weights)));
  weights.read([&](std::span<const float> values) { file.write(std::as_bytes(values)); });
}

std::string OnnxFile::commit() {
  std::string note = "wrote " + path_.string();
  if (data_) {
    data_->commit();
    note += ", with its weights in " + data_file(path_).string();
  }
  model_.commit();
  return note + interface_;
}

}  // namespace troupe::onnx
