#include "core/model/builder.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/suggest.h"
#include "core/model/layers.h"
#include "core/ops/ops.h"
#include "core/passes/differentiate.h"
#include "core/passes/recompute.h"
#include "core/passes/simplify.h"

namespace troupe {
namespace {

/// Empty unless the layer decides it.
std::string vocabulary_of(const FieldUse& use, const LayerSpec& layer,
                          std::span<const FieldUse> earlier) {
  if (use.encoder) return (layer.share.empty() ? layer.name : layer.share) + ".pieces";
  if (!use.shares_rows) return "";
  // A column that is in two such groups is still one field.
  const auto same = std::ranges::find(earlier, use.field, &FieldUse::field);
  return same != earlier.end() && same->shares_rows ? same->vocabulary : layer.name + ".ids";
}

}  // namespace

std::vector<FieldUse> field_uses(const ModelSpec& spec) {
  const auto key_of = [](const LayerSpec& layer, const std::string& option) {
    return fmt::format("model.{}.{}.{}", layer.name, layer.kind, option);
  };
  std::vector<FieldUse> uses;
  for (const LayerSpec& layer : spec.layers) {
    try {
      for (FieldUse& use : fields_read_by(layer)) {
        use.key = key_of(layer, use.key);
        use.vocabulary = vocabulary_of(use, layer, uses);
        uses.push_back(std::move(use));
      }
    } catch (const InputError& error) {
      throw InputError("model.{}: {}", layer.name, error.what());
    }
  }
  std::ranges::stable_sort(uses, {}, &FieldUse::is_generated);
  const bool generates = !uses.empty() && uses.back().is_generated;
  for (const LayerSpec& layer : spec.layers) {
    const HeadKind* head = head_kind_of(layer);
    if (head == nullptr) continue;
    uses.push_back({.field = layer.options.text("target"),
                    .key = key_of(layer, "target"),
                    .content = head->target,
                    .is_target = true,
                    .is_generated = generates && head->target == data::Content::kTokens,
                    .is_spelt = head->spells});
    if (head->has_groups && layer.options.has("group_by")) {
      uses.push_back({.field = field_of_groups(layer.options),
                      .key = key_of(layer, "group_by"),
                      .content = data::Content::kKeys,
                      .is_target = true,
                      .column = layer.options.text("group_by")});
    }
    if (!layer.options.has("example_weights")) continue;
    uses.push_back({.field = layer.options.text("example_weights"),
                    .key = key_of(layer, "example_weights"),
                    .content = data::Content::kNumbers,
                    .is_target = true,
                    .is_weight = true});
  }
  return uses;
}

std::unique_ptr<Network> build_network(const ModelSpec& spec, const data::Encoding& encoding,
                                       const Locations& locations) {
  return ModelBuilder(spec, encoding, locations).build();
}

std::unique_ptr<Network> ModelBuilder::build() && {
  build_layers();
  check_shares();
  weigh_losses();
  if (spec_.simplifies) simplify(computed_values());
  std::vector<Value> losses;
  for (const auto& head : network_->heads) losses.push_back(head->training_loss);
  const NodeId first_backward = network_->graph.node_count();
  network_->gradients = differentiate(losses, network_->parameters.leaves());
  recompute(network_->gradients, first_backward);
  find_uses_in_scoring();
  return std::move(network_);
}

void ModelBuilder::build_layers() {
  LayerGroup group(spec_.layers, *this);
  // The heads then show which layers only the item tower needs.
  for (const LayerSpec& layer : spec_.layers) {
    if (encoding_.catalog && head_kind_of(layer) != nullptr) group.outputs_of(layer);
  }
  for (const LayerSpec& layer : spec_.layers) {
    if (tower_layers_.contains(layer.name) && !group.has_built(layer.name)) continue;
    const LayerOutputs& outputs = group.outputs_of(layer);
    for (const auto& [suffix, value] : outputs) {
      network_->layer_outputs.push_back(
          {layer.name + suffix, value, suffix.empty() || !outputs.contains("")});
    }
    if (heads_.contains(layer.name)) network_->heads.push_back(std::move(heads_[layer.name]));
  }
  if (network_->heads.empty()) {
    std::vector<std::string_view> kinds;
    for (const HeadKind& kind : head_kinds()) kinds.push_back(kind.name);
    locations_.fail("model", "there is no loss; add a head: {}", fmt::join(kinds, ", "));
  }
  group.check_all_read(tower_layers_);
}

Value ModelBuilder::read_field(const std::string& field, Network::Reading reading, Value table) {
  const Network::Input input = input_for(encoding_.index_of(field), reading);
  return add_input(type_for(input), input, table);
}

Value ModelBuilder::read_fields(std::span<const Member> members, Network::Reading reading,
                                Value table, std::optional<ColumnCrosses> crosses) {
  Network::Input input{.field = members.front().field,
                       .reading = reading,
                       .crosses = std::move(crosses),
                       .is_of_tower = tower_layout_.has_value()};
  for (const auto [field, first_row] : members) {
    input.members.emplace_back(input_for(field, reading)).first_row = first_row;
  }
  if (table) input.table = network_->parameters.index_of(table);
  return add_input(type_for(input), input, {});
}

Network::Input ModelBuilder::input_for(int field, Network::Reading reading) const {
  const data::Field& own = encoding_.fields[field];
  Network::Input input{
      .field = field, .reading = reading, .is_of_tower = tower_layout_.has_value()};
  if (input.is_of_tower && !own.has_catalog && own.subject != data::Subject::kItem) {
    throw InputError(
        "the item_tower reads only the items and the columns of data.join.item, unlike '{}'",
        own.name);
  }
  if (own.encoder && own.encoder->part == data::EncoderField::Part::kWordStarts) {
    input.counts_in = own.encoder->ids_field;
  }
  if (const auto found = encoding_.statistics.find(own.name);
      found != encoding_.statistics.end() && own.needs_statistics()) {
    input.statistics = found->second;
  }
  return input;
}

Type ModelBuilder::type_for(const Network::Input& input) {
  Type type{.dtype = input.reading == Network::Reading::kNumbers ? dtype() : DType::kInt64,
            .layout = layout_of(input.field)};
  for (const Network::Input& part : input.parts()) type.width += encoding_.fields[part.field].width;
  return input.crosses ? type.with_width(input.crosses->size()) : type;
}

Value ModelBuilder::add_input(Type type, Network::Input input, Value table) {
  input.leaf = network_->graph.leaf(encoding_.fields[input.field].name, type);
  if (table) input.table = table_for(input.field, table);
  return network_->inputs.emplace_back(std::move(input)).leaf;
}

Value ModelBuilder::add_head(const HeadKind& kind, const LayerSpec& layer, nn::Scope& scope,
                             Value input) {
  using enum Network::Reading;
  if (tower_layout_) throw InputError("the item_tower cannot read a head");
  const std::size_t first_input = network_->inputs.size();
  const std::string target = layer.options.text("target");
  const int field = encoding_.index_of(target);
  const auto last = std::ranges::find_if(spec_.layers.rbegin(), spec_.layers.rend(), head_kind_of);
  std::unique_ptr<Head>& head = heads_[layer.name] = kind.build(
      {.options = layer.options,
       .scope = scope,
       .encoding = encoding_,
       .input = input,
       .field = field,
       .is_output = &*last == &layer,
       .cutoffs = spec_.cutoffs,
       .read_target =
           [&](Value table) {
             return read_field(target, kind.target == data::Content::kNumbers ? kNumbers : kIds,
                               table);
           },
       .derive =
           [&](Type type, DeriveFeed derive, Value table) {
             return add_input(
                 type, {.field = field, .reading = kDerived, .derive = std::move(derive)}, table);
           },
       .build_item_tower =
           [&] { return build_item_tower(layer, scope, field, input.type().width); }});
  for (Network::Input& own : std::span(network_->inputs).subspan(first_input)) {
    own.head = head.get();
  }
  if (layer.options.has("weight")) head->loss_weight = layer.options.number("weight");
  if (layer.options.has("example_weights")) {
    const int weights = encoding_.index_of(layer.options.text("example_weights"));
    if (!encoding_.fields[weights].levels().empty() &&
        layout_of(weights) != head->loss.type().layout) {
      throw InputError(
          "example_weights needs one number for each example, or for each row of the input");
    }
    head->example_weights = weights;
  }
  const Value logits = head->logits;  // Other layers read them without the temperature.
  head->fits_temperature = spec_.fits_temperatures && head->loss_of;
  if (const auto found = spec_.temperatures.find(layer.name);
      found != spec_.temperatures.end() && head->loss_of) {
    head->logits = ops::scale(logits, 1 / found->second);
    head->loss = head->loss_of(head->logits);
  }
  return logits;
}

// The layers are built a second time, with the same parameters, on leaves of their own.
Value ModelBuilder::build_item_tower(const LayerSpec& head, nn::Scope& scope, int field,
                                     Index width) {
  tower_layout_ = network_->graph.derived_layout("catalog");
  Value vectors;
  if (head.options.has("item_tower")) {
    LayerGroup tower(spec_.layers, *this);
    vectors = tower.read(head.options.text("item_tower"));
    for (const LayerSpec& layer : spec_.layers) {
      if (tower.has_built(layer.name)) tower_layers_.insert(layer.name);
    }
  } else {
    // Raw items have a table that admits them as that of the history does, and may be the same.
    const auto is_history = [&](const Network::Input& input) {
      return input.field == field && input.table != kAbsent;
    };
    const auto history = std::ranges::find_if(network_->inputs, is_history);
    const std::optional<Admission> admission = history == network_->inputs.end()
                                                   ? std::nullopt
                                                   : parameters().spec(history->table).admission;
    const Value table = scope.keyed_table("weight", width, admission.value_or(Admission()));
    vectors = ops::lookup(
        table, read_field(encoding_.fields[field].name, Network::Reading::kPrevious, table));
  }
  if (vectors.type().layout != layout_of(field)) {
    throw InputError("the item_tower should have a row for each item, but is {}",
                     network_->graph.describe(vectors.type()));
  }
  tower_layout_.reset();
  return vectors;
}

Value ModelBuilder::carried_state(LayoutId sequences, Value start, Index width, double fill) {
  const auto is_generated_here = [&](const data::Field& field) {
    return field.is_generated && layout_of(encoding_.index_of(field.name)) == sequences;
  };
  if (tower_layout_) return start;
  if (!spec_.has_windows || sequences != layout_of(0)) {
    if (!spec_.carries_states || std::ranges::none_of(encoding_.fields, is_generated_here)) {
      return start;
    }
    if (start) throw InputError("cannot be given its state from outside, since a layer gives it");
  }
  if (start) {
    throw InputError(
        "with train.window a state goes on from the window before, so it cannot start from a "
        "value");
  }
  Graph& graph = network_->graph;
  const Value leaf = graph.leaf(
      "a carried state", {.dtype = dtype(), .layout = graph.examples_layout(), .width = width});
  network_->carried.push_back({.before = leaf, .fill = fill});
  return leaf;
}

void ModelBuilder::carry(Value start, Value last, std::string suffix) {
  const auto state = std::ranges::find(network_->carried, start, &Network::CarriedState::before);
  if (state == network_->carried.end()) return;
  state->after = last;
  state->suffix = std::move(suffix);
}

void ModelBuilder::check_shares() const {
  const ParameterRegistry& all = network_->parameters;
  for (const auto& [key, names] : shares_) {
    if (names.empty()) locations_.fail(key, "the layer has no parameters");
    if (std::ranges::any_of(names, [&](const std::string& name) { return all.is_shared(name); })) {
      continue;
    }
    std::vector<std::string> others;
    for (int index = 0; index < all.size(); ++index) {
      if (std::ranges::find(names, all.spec(index).name) == names.end()) {
        others.push_back(all.spec(index).name);
      }
    }
    locations_.fail(key, "no other layer has the parameter '{}'; {}", names[0],
                    suggest(names[0], others));
  }
}

LayoutId ModelBuilder::layout_of(int field) {
  LayoutId layout = tower_layout_.value_or(network_->graph.examples_layout());
  for (const std::string& level : encoding_.fields.at(field).levels()) {
    layout = network_->graph.nested_layout(level, layout);
  }
  return layout;
}

/// The table's place among the parameters.
int ModelBuilder::table_for(int field, Value table) const {
  const int parameter = network_->parameters.index_of(table);
  if (network_->parameters.spec(parameter).admission) return parameter;
  for (const Network::Input& other : network_->inputs) {
    const data::Field& other_field = encoding_.fields[other.field];
    if (other.table == parameter && other_field.vocabulary != encoding_.fields[field].vocabulary) {
      throw InputError("the fields '{}' and '{}' share a table, so they need the same `vocabulary`",
                       other_field.name, encoding_.fields[field].name);
    }
  }
  return parameter;
}

// The scales depend on the whole global batch, so they come from the host: see `normalize_losses`.
void ModelBuilder::weigh_losses() {
  if (std::ranges::none_of(network_->heads, &Head::is_weighted)) return;
  for (const auto& head : network_->heads) {
    const auto derive = [&own = *head](const data::Batch& batch, const Negatives& /*negatives*/) {
      return Feed{.numbers = own.row_weights(batch, /*is_training=*/true)};
    };
    network_->loss_scales.push_back(network_->inputs.size());
    const Value scales = add_input(
        head->training_loss.type(),
        {.field = head->field, .reading = Network::Reading::kDerived, .derive = derive}, {});
    head->training_loss = ops::multiply(head->training_loss, scales);
  }
}

std::vector<Value*> ModelBuilder::computed_values() const {
  std::vector<Value*> values;
  for (const auto& head : network_->heads) {
    values.insert(values.end(), {&head->queries, &head->logits, &head->transitions, &head->loss,
                                 &head->training_loss, &head->item_vectors});
  }
  for (Network::CarriedState& state : network_->carried) values.push_back(&state.after);
  std::optional<StepFunction>& step = network_->heads.back()->step;
  if (!step) return values;
  values.push_back(&step->output);
  for (StepFunction::Link& link : step->statics) values.push_back(&link.whole);
  for (StepFunction::State& state : step->states) {
    values.insert(values.end(), {&state.start, &state.after});
  }
  for (StepFunction::Cache& cache : step->caches) values.push_back(&cache.now);
  return values;
}

void ModelBuilder::find_uses_in_scoring() {
  const Graph& graph = network_->graph;
  std::vector<Value> scored;
  std::vector<Value> searched;
  for (const auto& head : network_->heads) {
    scored.push_back(head->queries ? head->queries : head->loss);
    // Without queries, the loss of a sampled softmax reads every row of its table.
    if (head->weight && !head->queries && graph.is_table(head->weight.id())) {
      searched.push_back(head->weight);
    }
    if (!head->step || head->is_scored_by_loss) continue;
    std::ranges::copy(head->step->results(), std::back_inserter(searched));
  }
  const std::vector<bool> is_scored = graph.ancestors(scored);
  for (Network::Input& input : network_->inputs) {
    input.is_for_training = !is_scored[graph.producer(input.leaf.id())];
  }
  const std::vector<bool> is_searched = graph.ancestors(searched);
  for (const Value leaf : network_->parameters.leaves()) {
    network_->is_searched.push_back(is_searched[graph.producer(leaf.id())]);
  }
}

}  // namespace troupe
