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
    if (!is_inner() || !outside_->names.contains(layer.name)) continue;
    const bool is_cell = outside_->owner.kind == "cell";
    throw LayerError(
        "{}", model.locations().message(key_of(layer),
                                        is_cell ? "the cell has a state or an input of this name"
                                                : "this name stands for the block's input"));
  }
}

Value LayerGroup::read(const std::string& reference) {
  const std::size_t dot = std::min(reference.find('.'), reference.size());
  const std::string name = reference.substr(0, dot);
  const auto layer = std::ranges::find(layers_, name, &LayerSpec::name);
  if (layer == layers_.end()) {
    if (is_inner() && outside_->names.contains(reference)) return outside_->names.at(reference);
    const std::vector<std::string> names = visible_names();
    if (is_inner() && std::ranges::count(outside_->group.visible_names(), name) > 0) {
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
  if (layer->kind == "pretrained" && reference.substr(dot) == ".words") {
    throw InputError("'{}' needs all the words of one text, so no `pair` and no `long_texts: cut`",
                     reference);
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

void LayerGroup::check_all_read(const std::set<std::string>& elsewhere) {
  for (const LayerSpec& layer : layers_) {
    if (!elsewhere.contains(layer.name)) outputs_of(layer);
  }
  for (const LayerSpec& layer : layers_) {
    if (elsewhere.contains(layer.name)) continue;
    if (head_kind_of(layer) != nullptr || built_[layer.name].is_read) continue;
    throw LayerError("{}",
                     model_.locations().message(key_of(layer), "no other layer reads this one"));
  }
}

LayerOutputs LayerGroup::build(const LayerSpec& layer) {
  const auto [name, share, frozen] = inherited_by(layer);
  nn::Scope scope(model_.parameters(), name, model_.dtype(), {share, frozen, layer.parameters});
  try {
    LayerOutputs outputs = build_layer(layer, scope, *this);
    scope.check_options_used();
    if (!layer.share.empty() && layer.kind != "cell" && layer.kind != "block") {
      model_.expect_shared(key_of(layer) + ".share", scope.declared());
    }
    return outputs;
  } catch (const LayerError&) {
    throw;
  } catch (const InputError& error) {
    throw LayerError("{}", model_.locations().message(key_of(layer), error.what()));
  }
}

LayerGroup::Inherited LayerGroup::inherited_by(const LayerSpec& layer) const {
  if (!is_inner()) return {layer.name, layer.share, layer.frozen.value_or(false)};
  const Inherited owner = outside_->group.inherited_by(outside_->owner);
  const std::string ending = outside_->repeat + "." + layer.name;
  return {owner.name + ending,
          layer.share.empty() && !owner.share.empty() ? owner.share + ending : layer.share,
          layer.frozen.value_or(owner.frozen)};
}

std::string LayerGroup::key_of(const LayerSpec& layer) const {
  if (!is_inner()) return "model." + layer.name;
  const LayerSpec& owner = outside_->owner;
  return fmt::format("{}.{}.{}", outside_->group.key_of(owner),
                     owner.kind == "cell" ? "cell.step" : "block.layers", layer.name);
}

std::vector<std::string> LayerGroup::visible_names() const {
  std::vector<std::string> names;
  if (is_inner()) {
    for (const auto& [name, value] : outside_->names) names.push_back(name);
    std::ranges::move(outside_->group.visible_names(), std::back_inserter(names));
  }
  for (const LayerSpec& layer : layers_) names.push_back(layer.name);
  return names;
}

}  // namespace troupe
