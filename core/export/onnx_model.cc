#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/export/export.h"
#include "core/export/onnx_translation.h"

namespace troupe {
namespace {

// ONNX 1.12 has these, and its opset is the first with LayerNormalization.
constexpr int kIrVersion = 8;
constexpr int kOpset = 17;
constexpr int kMlOpset = 2;
// Of the names, shapes and properties that docs/export.md describes.
constexpr int kInterfaceVersion = 1;

onnx::GraphProto translate(const ConfiguredModel& model, const Path& folder, bool has_states) {
  onnx::Translation translation(model, folder, has_states);
  onnx::OnnxGraph& graph = translation.graph();
  const config::Config& config = model.document.config;
  const onnx::Rows logits =
      onnx::Layers(translation, graph, config.model()).read(model.network->output().name);
  std::vector<onnx::Dimension> shape{"batch", logits.width};
  if (logits.level != nullptr) shape.emplace(shape.begin() + 1, logits.level->dimension);
  graph.add_output("logits", logits.level == nullptr ? logits.name : unfold(graph, logits), shape);
  onnx::GraphProto proto = std::move(graph).finish();
  // The logits come first, before any states.
  auto& outputs = *proto.mutable_output();
  std::rotate(outputs.pointer_begin(), outputs.pointer_end() - 1, outputs.pointer_end());
  return proto;
}

void add_properties(const ConfiguredModel& model, onnx::ModelProto& proto) {
  const auto add = [&](const std::string& key, const std::string& value) {
    onnx::ModelProto::Property& property = *proto.add_metadata_props();
    property.set_key(key);
    property.set_value(value);
  };
  nlohmann::json vocabularies = nlohmann::json::object();
  for (int index = 0; const data::Field& field : model.encoding.fields) {
    if (field.has_vocabulary() && (!field.is_target || field.is_generated)) {
      vocabularies[field.name] = model.encoding.vocabulary(index).tokens();
    }
    ++index;
  }
  const nlohmann::json labels = model.network->output().labels(model.encoding);
  add("labels", labels.dump());
  add("vocabularies", vocabularies.dump());
  add("config", config::to_yaml(model.document.config));
}

std::string describe(const onnx::ValueInfoProto& value) {
  const auto& tensor = value.type().tensor_type();
  std::vector<std::string> shape;
  for (const auto& dim : tensor.shape().dim()) {
    shape.push_back(dim.has_dim_value() ? std::to_string(dim.dim_value()) : dim.dim_param());
  }
  return fmt::format("{}: {} [{}]", value.name(),
                     data::lowercase(onnx::ElementType_Name(tensor.elem_type())),
                     fmt::join(shape, ", "));
}

}  // namespace

std::string export_onnx(const Path& model_folder, const Path& out, bool has_states) {
  const ConfiguredModel model = load_model(model_folder);
  if (has_states && !model.encoding.fields[model.network->output().field].is_generated) {
    throw InputError("--states is for a language model or a recommender, and {} is neither",
                     model_folder.string());
  }
  onnx::ModelProto proto;
  proto.set_ir_version(kIrVersion);
  proto.set_producer_name("troupe");
  proto.set_model_version(kInterfaceVersion);
  *proto.mutable_graph() = translate(model, model_folder, has_states);
  proto.add_opset_import()->set_version(kOpset);
  if (std::ranges::any_of(proto.graph().node(), &onnx::NodeProto::has_domain)) {
    onnx::ModelProto::OperatorSet& ml = *proto.add_opset_import();
    ml.set_domain(onnx::kMlDomain);
    ml.set_version(kMlOpset);
  }
  add_properties(model, proto);
  if (proto.ByteSizeLong() > std::numeric_limits<int>::max()) {
    throw InputError("{}: with its vocabularies, the model is over the 2 GiB of an ONNX file",
                     model_folder.string());
  }
  replace_file(out, proto.SerializeAsString());

  std::string note = fmt::format("wrote {}", out.string());
  for (const auto& input : proto.graph().input()) note += "\n  input  " + describe(input);
  for (const auto& output : proto.graph().output()) note += "\n  output " + describe(output);
  return note;
}

}  // namespace troupe
