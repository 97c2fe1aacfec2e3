#include "core/config/idle_keys.h"

namespace troupe::config {
namespace {

struct Findings {
  void add(const std::string& key, std::string_view when) {
    warnings.push_back(locations.message(key, fmt::format("has no effect {}", when)));
  }
  void add_if(bool is_idle, const std::string& key, std::string_view when) {
    if (is_idle) add(key, when);
  }

  const Locations& locations;
  data::Warnings warnings;
};

void check_field(const Field& field, Findings& found) {
  const std::string key = "data.fields." + field.key();
  found.add_if(field.subwords() != Field().subwords() && field.units() != Field::SUBWORDS,
               key + ".subwords", "without `units: subwords`");
  found.add_if(field.hash_words() && field.min_count() > 1, key + ".min_count", "with hash_words");
  found.add_if(field.hash_words() && field.has_max_size(), key + ".max_size", "with hash_words");
}

void check_layer(const Layer& layer, Findings& found) {
  const std::string key = "model." + layer.key();
  const Recurrent& recurrent = layer.has_lstm() ? layer.lstm() : layer.gru();
  found.add_if(recurrent.dropout() > 0 && recurrent.layers() == 1,
               key + (layer.has_lstm() ? ".lstm.dropout" : ".gru.dropout"),
               "with one layer, as it acts between them; add a `dropout` layer");
  found.add_if(layer.softmax().sampling() != Softmax().sampling() && !layer.softmax().has_samples(),
               key + ".softmax.sampling", "without samples");
}

}  // namespace

data::Warnings idle_keys_in_training(const Document& document) {
  const Config& config = document.config;
  Findings found{document.locations};
  for (const std::string& key : document.removed_in_vain) {
    found.add(key, "as there is no such entry to remove");
  }
  for (const Field& field : config.data().fields()) check_field(field, found);
  found.add_if(config.data().has_column_count() && config.data().format() != Data::CONLL,
               "data.column_count", "but for the conll format");
  for (const Layer& layer : config.model()) check_layer(layer, found);
  const Schedule& schedule = config.train().schedule();
  found.add_if(schedule.final_factor() > 0 && (schedule.decay() == Schedule::CONSTANT ||
                                               schedule.decay() == Schedule::INVERSE_SQRT),
               "train.schedule.final_factor", "without a linear, cosine or exponential decay");
  return found.warnings;
}

data::Warnings idle_keys_in_decoding(const Document& document) {
  const Decode& decode = document.config.decode();
  if (decode.method() == Decode::SAMPLE) return {};
  Findings found{document.locations};
  constexpr std::string_view kWhen = "unless decode.method is sample";
  found.add_if(decode.temperature() != Decode().temperature(), "decode.temperature", kWhen);
  found.add_if(decode.top_k() > 0, "decode.top_k", kWhen);
  return found.warnings;
}

}  // namespace troupe::config
