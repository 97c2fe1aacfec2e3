#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/suggest.h"
#include "core/export/export.h"
#include "core/export/onnx_decoder.h"
#include "core/export/onnx_file.h"
#include "core/export/onnx_interface.h"

namespace troupe {
namespace {

/// What the one graph over whole sequences takes and gives, in order.
struct Signature {
  onnx::Names inputs;
  onnx::Names output_names;
  std::vector<Value> outputs;
  /// Outputs after those, which follow from the parameters alone.
  std::vector<std::pair<std::string, Value>> constants;
  std::string note;  ///< On the heads that were left out.
};

Value layer_named(const ExportedModel& model, const std::string& name) {
  const auto layer = model.layers.find(name);
  if (layer != model.layers.end()) return layer->second;
  throw InputError("--output: there is no layer '{}'; {}", name, suggest_key(name, model.layers));
}

/// Unless the options ask for more, another head only adds an output after those of the last, so
/// a program can feed the graph without knowing of it.
Signature choose_signature(const ExportedModel& model, const OnnxOptions& options) {
  Signature signature;
  const auto inputs_with = [&](Value value) {
    return onnx::inputs_for(model, std::span(&value, 1), options.has_states, signature.inputs);
  };
  const auto give = [&](const std::string& name, Value value) {
    signature.inputs = inputs_with(value);
    signature.output_names.push_back(name);
    signature.outputs.push_back(value);
  };

  const auto give_head = [&](const std::string& prefix, const ExportedModel::Head& head) {
    give(prefix + (head.gives_vectors ? "vectors" : "logits"), head.logits);
    if (head.gives_vectors) {
      signature.note +=
          "\nits output is each user's vector; --format npy writes those of the items";
    }
    if (head.transitions) {
      signature.constants.emplace_back(prefix + "transitions", head.transitions);
    }
  };

  std::span<const ExportedModel::Head> others;
  if (options.output.empty()) {
    signature.inputs = model.first_inputs;
    give_head("", model.heads.back());
    others = std::span(model.heads).first(model.heads.size() - 1);
  } else {
    give("output", layer_named(model, options.output));
  }
  for (const ExportedModel::Head& head : others) {
    if (options.has_all_heads) signature.inputs = inputs_with(head.logits);
  }
  for (const ExportedModel::State& state : model.states) {
    if (std::ranges::count(signature.inputs, state.input_name()) == 0) continue;
    give(state.output_name(), state.after);
  }
  for (const ExportedModel::Head& head : others) {
    const onnx::Names all = inputs_with(head.logits);
    const auto further = std::span(all).subspan(signature.inputs.size());
    if (further.empty()) {
      give_head(head.layer + ".", head);
    } else {
      signature.note +=
          fmt::format("\nthe head '{}' is left out, as it also needs {}; --all-heads adds it",
                      head.layer, fmt::join(further, ", "));
    }
  }
  return signature;
}

onnx::FinishedGraph lower_whole(const ExportedModel& model, const Signature& signature,
                                bool has_states) {
  onnx::Interface interface(model, signature.outputs);
  interface.add_inputs(signature.inputs);
  if (!has_states) interface.fill_states();
  for (std::size_t at = 0; at < signature.outputs.size(); ++at) {
    interface.add_output(signature.output_names[at], signature.outputs[at]);
  }
  onnx::OnnxGraph& graph = interface.onnx();
  for (const auto& [name, value] : signature.constants) {
    const Index rows = value.graph().layout(value.type().layout).rows;
    const Index cols = value.type().width;
    graph.add_output(name, graph.add_weights({rows, cols}, model.saved->evaluate(value)),
                     {rows, cols});
  }
  return std::move(graph).finish();
}

onnx::Metadata metadata_of(const ExportedModel& model) {
  nlohmann::json vocabularies = nlohmann::json::object();
  for (int index = 0; const data::Field& field : model.encoding.fields) {
    if (field.has_vocabulary() && !field.is_raw() && (!field.is_target || field.is_generated)) {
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
  if (options.has_states && model.step && (model.step->positions || model.step->ancestors)) {
    throw InputError(
        "--states carries only recurrent states, but {} reads positions or earlier tokens; use "
        "--steps",
        model_folder.string());
  }
  const auto draft = [&](const Path& path, onnx::FinishedGraph graph) {
    return onnx::OnnxFile(path, std::move(graph), metadata_of(model), options.has_external_data);
  };
  // One graph scores a given text. That serves a language model, but a decoder must find its text.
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
  const Signature signature = choose_signature(model, options);
  return draft(out, lower_whole(model, signature, options.has_states)).commit() + signature.note;
}

}  // namespace troupe
