#include "core/config/model_spec.h"

#include <algorithm>

#include "core/base/parse.h"
#include "core/config/column_groups.h"
#include "core/config/schema.h"
#include "core/config/train_options.h"
#include "core/model/builder.h"

namespace troupe::config {
namespace {

LayerSpec spec_of(const Layer& layer);

/// For a field that is an enum, a number or a string.
void add_plain_value(const Message& message, const FieldDescriptor* field, int at,
                     nn::Options::Entry& entry) {
  const auto& values = *message.GetReflection();
  const bool is_list = field->is_repeated();
  if (field->enum_type() != nullptr) {
    entry.texts.push_back(spelling_of(
        *(is_list ? values.GetRepeatedEnum(message, field, at) : values.GetEnum(message, field))));
  } else if (const std::optional<double> value = number_at(message, field, at)) {
    entry.numbers.push_back(*value);
  } else {
    entry.texts.push_back(is_list ? values.GetRepeatedString(message, field, at)
                                  : values.GetString(message, field));
  }
}

/// By reflection, so that a new kind of layer needs no code here. Nested layers go to `step`.
nn::Options options_of(const Message& message, std::vector<LayerSpec>& step) {
  const auto& values = *message.GetReflection();
  nn::Options options;
  for (int number = 0; number < message.GetDescriptor()->field_count(); ++number) {
    const FieldDescriptor* field = message.GetDescriptor()->field(number);
    nn::Options::Entry& entry = options.declare(std::string(field->name()));
    for (int at = 0; at < count_of(message, field); ++at) {
      if (field->message_type() == nullptr) {
        add_plain_value(message, field, at, entry);
        continue;
      }
      const Message& part = field->is_repeated() ? values.GetRepeatedMessage(message, field, at)
                                                 : values.GetMessage(message, field);
      if (part.GetDescriptor() == Layer::descriptor()) {
        step.push_back(spec_of(static_cast<const Layer&>(part)));
      } else {
        entry.parts.push_back(options_of(part, step));
      }
    }
  }
  return options;
}

Initializer initializer_of(const Init& init) {
  if (init.has_constant()) return Initializer::constant(init.constant());
  if (init.has_uniform()) return {Initializer::Kind::kUniform, init.uniform()};
  if (init.has_normal()) return {Initializer::Kind::kNormal, init.normal()};
  return {};
}

LayerSpec spec_of(const Layer& layer) {
  const FieldDescriptor* kind = Layer::descriptor()->FindFieldByNumber(layer.kind_case());
  LayerSpec spec{.name = layer.key(), .kind = std::string(kind->name()), .share = layer.share()};
  spec.options = options_of(Layer::GetReflection()->GetMessage(layer, kind), spec.step);
  if (layer.has_frozen()) spec.frozen = layer.frozen();
  for (const Parameter& parameter : layer.parameters()) {
    nn::ParameterOptions& chosen = spec.parameters[parameter.key()];
    chosen.name = parameter.name();
    if (parameter.has_init()) chosen.initializer = initializer_of(parameter.init());
    if (parameter.has_frozen()) chosen.frozen = parameter.frozen();
    if (parameter.has_rate_factor()) chosen.rate_factor = parameter.rate_factor();
    if (parameter.has_placement()) chosen.placement = placement_of(parameter.placement());
  }
  return spec;
}

/// That of the metric that chooses the model is among them.
std::vector<Index> cutoffs_of(const Config& config) {
  std::vector<Index> cutoffs;
  const auto add = [&](Index cutoff) {
    if (cutoff > 0 && std::ranges::count(cutoffs, cutoff) == 0) cutoffs.push_back(cutoff);
  };
  std::ranges::for_each(config.decode().cutoffs(), add);
  if (cutoffs.empty()) add(ModelSpec().cutoffs.front());
  const std::string_view metric = config.train().early_stopping().metric();
  add(parse<Index>(metric.substr(metric.rfind('_') + 1)).value_or(0));
  return cutoffs;
}

}  // namespace

ModelSpec model_spec(const Config& config, Temperatures temperatures) {
  ModelSpec spec{
      .dtype = config.train().dtype() == Train::FLOAT64 ? DType::kFloat64 : DType::kFloat32,
      .has_windows = config.train().has_window()};
  spec.fits_temperatures = config.train().calibrate();
  spec.temperatures = std::move(temperatures);
  spec.cutoffs = cutoffs_of(config);
  for (const Layer& layer : config.model()) spec.layers.push_back(spec_of(layer));
  return spec;
}

std::vector<FieldUse> field_uses(const Config& config) {
  std::vector<FieldUse> uses = troupe::field_uses(model_spec(config));
  for (FieldUse& use : uses) {
    const Field& options = field_options(config, use.field);
    // A group embeds the buckets of a number, as an embedding does.
    if (use.is_grouped && options.has_quantiles()) use.may_be_raw = true;
    if (use.may_be_raw && options.raw() && !use.is_generated) use.content = data::Content::kKeys;
    if (use.may_be_raw && options.has_quantiles()) use.content = data::Content::kNumbers;
  }
  return uses;
}

const Field& field_options(const Config& config, const std::string& name) {
  const auto& listed = config.data().fields();
  const auto found = std::ranges::find(listed, name, &Field::key);
  const Field* options = found == listed.end() ? options_in_group(config, name) : &*found;
  return options == nullptr ? Field::default_instance() : *options;
}

const std::string& column_of_use(const Config& config, const FieldUse& use) {
  if (!use.column.empty()) return use.column;
  const Field& options = field_options(config, use.field);
  return options.has_column() ? options.column() : use.field;
}

std::unique_ptr<Network> build_network(const Document& document, const data::Encoding& encoding,
                                       Temperatures temperatures) {
  try {
    return troupe::build_network(model_spec(document.config, std::move(temperatures)), encoding,
                                 document.locations);
  } catch (const InputError& error) {
    const bool lacks_sequences =
        std::string_view(error.what()).find("expected sequences") != std::string::npos;
    if (!lacks_sequences || document.config.data().format() != Data::TABLE) throw;
    throw InputError(
        "{}; a column holds one id, unless data.column_types makes it a list or a text",
        error.what());
  }
}

}  // namespace troupe::config
