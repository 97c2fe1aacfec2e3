#include "core/model/layer_group.h"

#include <algorithm>

#include "core/base/suggest.h"
#include "core/model/builder.h"
#include "core/model/layers.h"

namespace troupe {
namespace {

/// An error that names its layer already, and passes through the layers that asked for that one.
class LayerError : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace

LayerGroup::LayerGroup(std::span<const LayerSpec> layers, ModelBuilder& model,
                       const Surroundings* outside)
    : layers_(layers), model_(model), outside_(outside) {
  for (const LayerSpec& layer : layers) {
    if (is_step() && outside_->names.contains(layer.name)) {
      throw LayerError("{}", model.locations().message(
                                 key_of(layer), "the cell has a state or an input of this name"));
    }
  }
}

Value LayerGroup::read(const std::string& reference) {
  const std::size_t dot = std::min(reference.find('.'), reference.size());
  const std::string name = reference.substr(0, dot);
  const auto layer = std::ranges::find(layers_, name, &LayerSpec::name);
  if (layer == layers_.end()) {
    if (is_step() && outside_->names.contains(reference)) return outside_->names.at(reference);
    const std::vector<std::string> names = visible_names();
    if (is_step() && std::ranges::count(outside_->group.layers_, name, &LayerSpec::name) > 0) {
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

const LayerOutputs& LayerGroup::outputs_of(const LayerSpec& layer) {
  const auto [entry, is_new] = built_.try_emplace(layer.name);
  std::optional<LayerOutputs>& outputs = entry->second.outputs;
  if (is_new) outputs = build(layer);
  if (!outputs) {
    throw InputError("'{}' would depend on itself{}", layer.name,
                     is_step() ? "; only a state can" : "");
  }
  return *outputs;
}

void LayerGroup::check_all_read() {
  for (const LayerSpec& layer : layers_) outputs_of(layer);
  for (const LayerSpec& layer : layers_) {
    if (head_kind_of(layer) != nullptr || built_[layer.name].is_read) continue;
    throw LayerError("{}",
                     model_.locations().message(key_of(layer), "no other layer reads this one"));
  }
}

LayerOutputs LayerGroup::build(const LayerSpec& layer) {
  std::string name = layer.name;
  nn::ScopeOptions options{layer.share, layer.frozen.value_or(false), layer.parameters};
  if (is_step()) {
    const LayerSpec& cell = outside_->cell;
    if (options.share.empty() && !cell.share.empty()) options.share = cell.share + "." + name;
    if (!layer.frozen) options.frozen = cell.frozen.value_or(false);
    name = cell.name + "." + name;
  }
  nn::Scope scope(model_.parameters(), name, model_.dtype(), options);
  try {
    LayerOutputs outputs = build_layer(layer, scope, *this);
    scope.check_options_used();
    if (!layer.share.empty() && layer.kind != "cell") {
      model_.expect_shared(key_of(layer) + ".share", scope.declared());
    }
    return outputs;
  } catch (const LayerError&) {
    throw;
  } catch (const InputError& error) {
    throw LayerError("{}", model_.locations().message(key_of(layer), error.what()));
  }
}

std::string LayerGroup::key_of(const LayerSpec& layer) const {
  return is_step() ? fmt::format("model.{}.cell.step.{}", outside_->cell.name, layer.name)
                   : "model." + layer.name;
}

std::vector<std::string> LayerGroup::visible_names() const {
  std::vector<std::string> names;
  if (is_step()) {
    for (const auto& [name, value] : outside_->names) names.push_back(name);
    for (const LayerSpec& layer : outside_->group.layers_) names.push_back(layer.name);
  }
  for (const LayerSpec& layer : layers_) names.push_back(layer.name);
  return names;
}

}  // namespace troupe
