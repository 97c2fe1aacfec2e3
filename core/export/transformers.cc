#include <algorithm>

#include "core/base/suggest.h"
#include "core/config/configured_model.h"
#include "core/export/export.h"
#include "core/export/saved_parameters.h"
#include "core/model/bert_folder.h"

namespace troupe {
namespace {

const config::Layer& choose_encoder(const config::Config& config, const std::string& wanted) {
  std::vector<std::string> names;
  for (const config::Layer& layer : config.model()) {
    if (!layer.has_pretrained()) continue;
    if (wanted.empty() || layer.key() == wanted) return layer;
    names.push_back(layer.key());
  }
  if (names.empty()) throw InputError("the model has no layer of the kind `pretrained`");
  throw InputError("the model has no pretrained layer '{}'; {}", wanted, suggest(wanted, names));
}

/// What the last head reads, through any dropout, if it is a softmax.
std::string input_of_softmax(const config::Config& config, const std::string& head) {
  const auto& layers = config.model();
  std::string input = std::ranges::find(layers, head, &config::Layer::key)->softmax().input();
  for (;;) {
    const auto layer = std::ranges::find(layers, input, &config::Layer::key);
    if (layer == layers.end() || !layer->has_dropout()) return input;
    input = layer->dropout().input();
  }
}

}  // namespace

std::string export_transformers(const Path& model_folder, const Path& out,
                                const std::string& layer) {
  // It may be the very folder that the encoder came from.
  if (std::filesystem::exists(out / "config.json")) {
    throw InputError("{}: the folder holds a model; give a new or an empty one", out.string());
  }
  const ConfiguredModel model = load_model(model_folder);
  const config::Layer& encoder = choose_encoder(model.document.config, layer);
  const ParameterRegistry& parameters = model.network->parameters;
  const SavedParameters saved(parameters, weights_file(model_folder));
  const auto values_at = [&](const std::string& place) {
    return to_floats(saved.tensor(parameters.at_place(place)).read_all());
  };

  const Head& head = model.network->output();
  const std::string input = input_of_softmax(model.document.config, head.name);
  std::optional<BertClassifier> classifier;
  if (head.bias && (input == encoder.key() + ".words" || input == encoder.key() + ".pooler")) {
    classifier = {input.ends_with(".words"), head.labels(model.encoding),
                  values_at(head.name + ".weight"), values_at(head.name + ".bias")};
    if (const auto found = model.temperatures.find(head.name); found != model.temperatures.end()) {
      for (std::vector<float>* values : {&classifier->weight, &classifier->bias}) {
        for (float& value : *values) value /= static_cast<float>(found->second);
      }
    }
  }
  const std::string kind = write_bert_folder(
      out, BertArchitecture::from_text(encoder.pretrained().architecture()),
      model.encoding.vocabulary(model.encoding.index_of(encoder.pretrained().field())).tokens(),
      [&](const BertTensor& tensor) { return values_at(encoder.key() + "." + tensor.role); },
      classifier);
  return fmt::format("wrote the layer '{}' to {}, as a {}{}", encoder.key(), out.string(), kind,
                     classifier ? "" : ", without the layers that read it");
}

}  // namespace troupe
