#include "core/export/exported_model.h"

#include <algorithm>

#include "core/config/configured_model.h"
#include "core/config/model_spec.h"
#include "core/export/input_order.h"
#include "core/model/builder.h"
#include "core/ops/lookup.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

ExportedModel::State state_of(const Network& network, const Network::CarriedState& state) {
  for (const Network::LayerOutput& output : network.layer_outputs) {
    const std::string& name = output.name;
    if (output.value != state.after || !name.ends_with(state.suffix)) continue;
    return {name.substr(0, name.size() - state.suffix.size()), name.substr(name.rfind('.') + 1),
            state.before, state.after, state.fill};
  }
  throw Error("no layer gives a carried state");
}

void add_tables(const Network& network, ExportedModel& model) {
  const auto add = [&](const ExportedModel::Table& table) {
    const data::Field& field = model.encoding.fields[table.field];
    if (field.has_vocabulary() || field.content == data::Content::kKeys) {
      model.tables.push_back(table);
    }
  };
  for (const Network::LayerOutput& output : network.layer_outputs) {
    if (network.graph.op_of<ops::Lookup>(output.value) == nullptr) continue;
    const auto input =
        std::ranges::find(network.inputs, output.value.inputs()[1], &Network::Input::leaf);
    if (input->table == kAbsent || !input->members.empty()) continue;
    add({output.name, input->table, input->field, /*is_embedding=*/true});
  }
  for (const auto& head : network.heads) {
    if (head->weight) add({head->name, network.parameters.index_of(head->weight), head->field});
  }
}

void put_in_order(const InputOrder& order, ExportedModel& model) {
  for (const std::string& name : order.inputs) {
    // Only the states along the generated field can be inputs.
    if (model.encoding.find(name) ||
        std::ranges::count(model.states, name, &ExportedModel::State::input_name) > 0) {
      model.first_inputs.push_back(name);
    }
  }
  std::ranges::stable_sort(model.states, {}, [&](const ExportedModel::State& state) {
    return std::ranges::find(order.layers, state.layer);
  });
}

}  // namespace

ExportedModel load_for_export(const Path& folder, bool has_states) {
  const auto loaded = std::make_shared<ConfiguredModel>(load_model(folder));
  ModelSpec spec = config::model_spec(loaded->document.config, loaded->temperatures);
  spec.carries_states = has_states;
  spec.simplifies = false;
  loaded->network = build_network(spec, loaded->encoding, loaded->document.locations);

  const Network& network = *loaded->network;
  const data::Encoding& encoding = loaded->encoding;
  ExportedModel model{
      .owner = loaded,
      .encoding = encoding,
      .parameters = network.parameters,
      .saved = std::make_unique<SavedParameters>(network.parameters, weights_file(folder)),
      .config = config::to_yaml(loaded->document.config),
      .step = network.output().step,
      .is_language_model = network.output().is_scored_by_loss};
  for (const Network::LayerOutput& output : network.layer_outputs) {
    model.layers.emplace(output.name, output.value);
  }
  for (const Network::Input& input : network.inputs) {
    const bool is_for_loss = encoding.fields[input.field].is_target && input.table == kAbsent;
    if (is_for_loss || input.is_of_tower || input.reading == Network::Reading::kDerived) continue;
    const ColumnCrosses* crosses = input.crosses ? &*input.crosses : nullptr;
    for (const Network::Input& part : input.parts()) {
      model.inputs.push_back({input.leaf, part.field, input.table, part.first_row, crosses});
    }
  }
  for (const auto& head : network.heads) {
    if (head->item_vectors) {
      model.heads.push_back({.layer = head->name, .logits = head->queries, .gives_vectors = true});
      continue;
    }
    const bool ranks = head->form == Head::Form::kItems;
    model.heads.push_back(
        {head->name, ranks ? ops::linear(head->queries, head->weight, head->bias) : head->logits,
         head->labels(encoding), head->transitions});
  }
  for (const Network::CarriedState& state : network.carried) {
    model.states.push_back(state_of(network, state));
  }
  const data::Field& target = encoding.fields[network.output().field];
  put_in_order(input_order(spec, network.output().name,
                           has_states && target.is_generated ? target.name : ""),
               model);
  add_tables(network, model);
  return model;
}

}  // namespace troupe
