#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/suggest.h"
#include "core/export/export.h"
#include "core/export/onnx_decoder.h"
#include "core/export/onnx_file.h"
#include "core/export/onnx_interface.h"

namespace troupe {
namespace {

using NamedOutputs = std::vector<std::pair<std::string, Value>>;

NamedOutputs choose_outputs(const ExportedModel& model, const OnnxOptions& options) {
  NamedOutputs outputs;
  if (options.output.empty()) {
    outputs.emplace_back("logits", model.heads.back().logits);
  } else if (const auto layer = model.layers.find(options.output); layer != model.layers.end()) {
    outputs.emplace_back("output", layer->second);
  } else {
    throw InputError("--output: there is no layer '{}'; {}", options.output,
                     suggest_key(options.output, model.layers));
  }
  for (const ExportedModel::State& state : model.states) {
    if (options.has_states) outputs.emplace_back(state.layer + ".last." + state.name, state.after);
  }
  for (const ExportedModel::Head& head : std::span(model.heads).first(model.heads.size() - 1)) {
    if (options.output.empty()) outputs.emplace_back(head.layer + ".logits", head.logits);
  }
  return outputs;
}

/// One graph over whole sequences.
onnx::FinishedGraph lower_whole(const ExportedModel& model, const OnnxOptions& options) {
  const NamedOutputs outputs = choose_outputs(model, options);
  std::vector<Value> values;
  for (const auto& [name, value] : outputs) values.push_back(value);
  onnx::Interface interface(model, values);
  interface.add_fields();
  if (options.has_states) {
    for (const ExportedModel::State& state : model.states) {
      interface.add_input(state.layer + "." + state.name, state.before,
                          interface.shape_of(state.before.type()));
    }
  } else {
    interface.fill_states();
  }
  for (const auto& [name, value] : outputs) interface.add_output(name, value);
  return std::move(interface.onnx()).finish();
}

onnx::Metadata metadata_of(const ExportedModel& model) {
  nlohmann::json vocabularies = nlohmann::json::object();
  for (int index = 0; const data::Field& field : model.encoding.fields) {
    if (field.has_vocabulary() && (!field.is_target || field.is_generated)) {
      vocabularies[field.name] = model.encoding.vocabulary(index).tokens();
    }
    ++index;
  }
  onnx::Metadata metadata{{"vocabularies", vocabularies.dump()}, {"config", model.config}};
  for (const ExportedModel::Head& head : model.heads) {
    const std::string key = &head == &model.heads.back() ? "labels" : head.layer + ".labels";
    metadata[key] = nlohmann::json(head.labels).dump();
  }
  return metadata;
}

}  // namespace

std::string export_onnx(const Path& model_folder, const Path& out, const OnnxOptions& options) {
  const ExportedModel model = load_for_export(model_folder, options.has_states);
  if (options.has_states &&
      std::ranges::none_of(model.encoding.fields, &data::Field::is_generated)) {
    throw InputError("--states is for a language model or a recommender, and {} is neither",
                     model_folder.string());
  }
  const auto draft = [&](const Path& path, onnx::FinishedGraph graph) {
    return onnx::OnnxFile(path, std::move(graph), metadata_of(model), options.has_external_data);
  };
  // Logits for a given text are of use for a language model, but a decoder has no text to be given.
  const bool is_whole = model.is_language_model || options.has_states || !options.output.empty();
  if (model.step && (options.has_steps || !is_whole)) {
    onnx::OnnxFile start = draft(out, onnx::lower_start(model, *model.step));
    onnx::OnnxFile step = draft(Path(out).replace_extension(".step" + out.extension().string()),
                                onnx::lower_step(model, *model.step));
    const std::string of_step = step.commit();
    return start.commit() + "\n" + of_step;
  }
  if (options.has_steps) {
    throw InputError("--steps is for a language model or a decoder, and {} is neither",
                     model_folder.string());
  }
  return draft(out, lower_whole(model, options)).commit();
}

}  // namespace troupe
