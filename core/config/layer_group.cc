#include "core/config/layer_group.h"

#include <algorithm>

#include "core/base/suggest.h"
#include "core/config/layers.h"
#include "core/config/train_options.h"

namespace troupe::config {
namespace {

/// An error that names its layer already, and passes through the layers that asked for that one.
class LayerError : public InputError {
 public:
  using InputError::InputError;
};

Initializer initializer_of(const Init& init) {
  if (init.has_constant()) return Initializer::constant(init.constant());
  if (init.has_uniform()) return {Initializer::Kind::kUniform, init.uniform()};
  if (init.has_normal()) return {Initializer::Kind::kNormal, init.normal()};
  return {};
}

nn::ScopeOptions scope_options(const Layer& layer) {
  nn::ScopeOptions options{.share = layer.share(), .frozen = layer.frozen()};
  for (const Parameter& parameter : layer.parameters()) {
    nn::ParameterOptions& chosen = options.parameters[parameter.key()];
    chosen.name = parameter.name();
    if (parameter.has_init()) chosen.initializer = initializer_of(parameter.init());
    if (parameter.has_frozen()) chosen.frozen = parameter.frozen();
    if (parameter.has_rate_factor()) chosen.rate_factor = parameter.rate_factor();
    if (parameter.has_placement()) chosen.placement = placement_of(parameter.placement());
  }
  return options;
}

}  // namespace

LayerGroup::LayerGroup(const Layers& layers, ModelContext& model, const Surroundings* outside)
    : layers_(layers), model_(model), outside_(outside) {
  for (const Layer& layer : layers) {
    if (is_step() && outside_->names.contains(layer.key())) {
      throw LayerError("{}", model.locations().message(
                                 key_of(layer), "the cell has a state or an input of this name"));
    }
  }
}

Value LayerGroup::read(const std::string& reference) {
  const std::size_t dot = std::min(reference.find('.'), reference.size());
  const std::string name = reference.substr(0, dot);
  const auto layer = std::ranges::find(layers_, name, &Layer::key);
  if (layer == layers_.end()) {
    if (is_step() && outside_->names.contains(reference)) return outside_->names.at(reference);
    const std::vector<std::string> names = visible_names();
    if (is_step() && std::ranges::count(outside_->group.layers_, name, &Layer::key) > 0) {
      return outside_->bring_in(outside_->group.read(reference));
    }
    throw InputError("there is no {} '{}'; {}", is_step() ? "state, input or layer" : "layer",
                     reference, suggest(reference, names));
  }
  const LayerOutputs& outputs = outputs_of(*layer);
  built_[name].is_read = true;
  if (const auto found = outputs.find(reference.substr(dot)); found != outputs.end()) {
    return found->second;
  }
  std::vector<std::string> known;
  for (const auto& [suffix, value] : outputs) known.push_back(name + suffix);
  throw InputError("there is no output '{}'; {}", reference, suggest(reference, known));
}

const LayerOutputs& LayerGroup::outputs_of(const Layer& layer) {
  const auto [entry, is_new] = built_.try_emplace(layer.key());
  std::optional<LayerOutputs>& outputs = entry->second.outputs;
  if (is_new) outputs = build(layer);
  if (!outputs) {
    throw InputError("'{}' would depend on itself{}", layer.key(),
                     is_step() ? "; only a state can" : "");
  }
  return *outputs;
}

void LayerGroup::check_all_read() {
  for (const Layer& layer : layers_) outputs_of(layer);
  for (const Layer& layer : layers_) {
    if (has_loss(layer) || built_[layer.key()].is_read) continue;
    throw LayerError("{}",
                     model_.locations().message(key_of(layer), "no other layer reads this one"));
  }
}

LayerOutputs LayerGroup::build(const Layer& layer) {
  std::string name = layer.key();
  nn::ScopeOptions options = scope_options(layer);
  if (is_step()) {
    const Layer& cell = outside_->cell;
    if (options.share.empty() && cell.has_share()) options.share = cell.share() + "." + name;
    if (!layer.has_frozen()) options.frozen = cell.frozen();
    name = cell.key() + "." + name;
  }
  nn::Scope scope(model_.parameters(), name, model_.dtype(), options);
  try {
    LayerOutputs outputs = build_layer(layer, scope, *this);
    scope.check_options_used();
    if (layer.has_share() && !layer.has_cell()) {
      model_.expect_shared(key_of(layer) + ".share", scope.declared());
    }
    return outputs;
  } catch (const LayerError&) {
    throw;
  } catch (const InputError& error) {
    throw LayerError("{}", model_.locations().message(key_of(layer), error.what()));
  }
}

std::string LayerGroup::key_of(const Layer& layer) const {
  return is_step() ? fmt::format("model.{}.cell.step.{}", outside_->cell.key(), layer.key())
                   : "model." + layer.key();
}

std::vector<std::string> LayerGroup::visible_names() const {
  std::vector<std::string> names;
  if (is_step()) {
    for (const auto& [name, value] : outside_->names) names.push_back(name);
    for (const Layer& layer : outside_->group.layers_) names.push_back(layer.key());
  }
  for (const Layer& layer : layers_) names.push_back(layer.key());
  return names;
}

}  // namespace troupe::config
