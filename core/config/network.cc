#include "core/config/network.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/base/suggest.h"
#include "core/config/layer_group.h"
#include "core/data/encode/dataset.h"
#include "core/passes/differentiate.h"
#include "core/passes/simplify.h"

namespace troupe::config {
namespace {

class NetworkBuilder final : public ModelContext {
 public:
  NetworkBuilder(const Document& document, const data::Encoding& encoding, Network& network)
      : document_(document), encoding_(encoding), network_(network) {}

  void build() {
    LayerGroup group(document_.config.model(), *this);
    std::string output_key;
    for (const Layer& layer : document_.config.model()) {
      const LayerOutputs& outputs = group.outputs_of(layer);
      for (const auto& [suffix, value] : outputs) {
        if (suffix.empty() || !outputs.contains("")) {
          network_.layer_types.emplace_back(layer.key() + suffix, value.type());
        }
      }
      if (!has_loss(layer)) continue;
      network_.heads.push_back(heads_.at(outputs.at("").id()));
      output_key = "model." + layer.key();
    }
    if (network_.heads.empty()) {
      locations().fail("model", "there is no loss; add a softmax or logistic layer");
    }
    group.check_all_read();
    check_shares();
    locations().blame(output_key, [&] { find_task(); });
    simplify(computed_values());

    std::vector<Value> losses;
    for (const Network::Head& head : network_.heads) losses.push_back(head.training_loss);
    network_.gradients = differentiate(losses, network_.parameters.leaves());
    find_uses_in_scoring();
  }

  [[nodiscard]] const Locations& locations() const override { return document_.locations; }
  [[nodiscard]] ParameterRegistry& parameters() override { return network_.parameters; }

  [[nodiscard]] DType dtype() const override {
    return document_.config.train().dtype() == Train::FLOAT64 ? DType::kFloat64 : DType::kFloat32;
  }

  void expect_shared(const std::string& key, std::vector<std::string> names) override {
    shares_[key] = std::move(names);
  }

  [[nodiscard]] Index id_count(const std::string& field) const override {
    return encoding_.id_count(encoding_.index_of(field));
  }

  [[nodiscard]] bool is_raw(const std::string& field) const override {
    return encoding_.fields.at(encoding_.index_of(field)).content == data::Content::kKeys;
  }

  Value read_field(const std::string& field, Network::Reading reading, Value table,
                   Index count) override {
    const int index = encoding_.index_of(field);
    const bool is_samples = reading == Network::Reading::kSamples;
    if (is_samples && !encoding_.fields[index].is_generated) {
      throw InputError("only the output of a model that generates can be sampled");
    }
    const LayoutId layout = is_samples ? network_.graph.fixed_layout(count) : layout_of(index);
    const DType type = reading == Network::Reading::kNumbers ? dtype() : DType::kInt64;
    const Value leaf = network_.graph.leaf(field, {.dtype = type, .layout = layout, .width = 1});
    network_.inputs.push_back({index, reading, leaf, table ? table_for(index, table) : kAbsent});
    return leaf;
  }

  void add_head(const std::string& field, Network::Head head) override {
    head.field = encoding_.index_of(field);
    head.is_multi_label = layout_of(head.field) != head.logits.type().layout;
    if (head.is_multi_label && encoding_.fields[head.field].content == data::Content::kTruths) {
      throw InputError("a logistic loss needs exactly one '{}' for each row of its input", field);
    }
    heads_[head.logits.id()] = head;
  }

  Value carried_state(LayoutId sequences, Value start, Index width, double fill) override {
    if (!document_.config.train().has_window() || sequences != layout_of(0)) return start;
    if (start) {
      throw InputError(
          "with train.window a state goes on from the window before, so it cannot start from a "
          "value");
    }
    Graph& graph = network_.graph;
    const Value leaf = graph.leaf(
        "a carried state", {.dtype = dtype(), .layout = graph.examples_layout(), .width = width});
    network_.carried.push_back({.before = leaf, .fill = fill});
    return leaf;
  }

  void carry(Value start, Value last) override {
    const auto state = std::ranges::find(network_.carried, start, &Network::CarriedState::before);
    if (state != network_.carried.end()) state->after = last;
  }

 private:
  void check_shares() const {
    const ParameterRegistry& all = network_.parameters;
    for (const auto& [key, names] : shares_) {
      if (names.empty()) locations().fail(key, "the layer has no parameters");
      if (std::ranges::any_of(names,
                              [&](const std::string& name) { return all.is_shared(name); })) {
        continue;
      }
      std::vector<std::string> others;
      for (int index = 0; index < all.size(); ++index) {
        if (std::ranges::find(names, all.spec(index).name) == names.end()) {
          others.push_back(all.spec(index).name);
        }
      }
      locations().fail(key, "no other layer has the parameter '{}'; {}", names[0],
                       suggest(names[0], others));
    }
  }

  LayoutId layout_of(int field) {
    LayoutId layout = network_.graph.examples_layout();
    for (const std::string& level : encoding_.fields.at(field).levels()) {
      layout = network_.graph.nested_layout(level, layout);
    }
    return layout;
  }

  /// The table's place among the parameters.
  [[nodiscard]] int table_for(int field, Value table) const {
    const int parameter = network_.parameters.index_of(table);
    if (network_.parameters.spec(parameter).admission) return parameter;
    for (const Network::Input& other : network_.inputs) {
      const data::Field& other_field = encoding_.fields[other.field];
      if (other.table == parameter &&
          other_field.vocabulary != encoding_.fields[field].vocabulary) {
        throw InputError(
            "the fields '{}' and '{}' share a table, so they need the same `vocabulary`",
            other_field.name, encoding_.fields[field].name);
      }
    }
    return parameter;
  }

  void find_task() {
    const Network::Head& output = network_.output();
    const auto generated = std::ranges::find_if(encoding_.fields, &data::Field::is_generated);
    network_.task = generated == encoding_.fields.end() ? labelling_task() : generating_task();
    if (generated == encoding_.fields.end()) return;
    if (!encoding_.fields[output.field].is_generated || output.is_multi_label) {
      throw InputError(
          "the last softmax must score each token of '{}', whose previous tokens the model reads",
          generated->name);
    }
    // A ranking needs no search, but this also shows that no position reads a later one.
    StepFunction step = extract_step(output.logits);
    if (network_.task == nn::Task::kRanking) {
      network_.queries = ops::pool(output.features, PoolKind::kLast);
      return;
    }
    network_.step = std::move(step);
    if (network_.task == nn::Task::kText && output.sampling) network_.queries = output.features;
  }

  [[nodiscard]] std::vector<Value*> computed_values() const {
    std::vector<Value*> values{&network_.queries};
    for (Network::Head& head : network_.heads) {
      values.insert(values.end(), {&head.features, &head.logits, &head.loss, &head.training_loss});
    }
    for (Network::CarriedState& state : network_.carried) values.push_back(&state.after);
    if (!network_.step) return values;
    values.push_back(&network_.step->output);
    for (StepFunction::Link& link : network_.step->statics) values.push_back(&link.whole);
    for (StepFunction::State& state : network_.step->states) {
      values.insert(values.end(), {&state.start, &state.after});
    }
    return values;
  }

  void find_uses_in_scoring() {
    const Graph& graph = network_.graph;
    const std::vector<bool> scored =
        graph.ancestors(std::array{network_.queries ? network_.queries : network_.output().loss});
    for (Network::Input& input : network_.inputs) {
      input.is_for_training = !scored[graph.producer(input.leaf.id())];
    }
    std::vector<Value> searched;
    if (network_.step && network_.task != nn::Task::kText) {
      searched.push_back(network_.step->output);
      for (const StepFunction::State& state : network_.step->states) {
        searched.push_back(state.after);
      }
    }
    const std::vector<bool> read = graph.ancestors(searched);
    for (const Value leaf : network_.parameters.leaves()) {
      network_.is_searched.push_back(read[graph.producer(leaf.id())]);
    }
  }

  [[nodiscard]] nn::Task labelling_task() const {
    const Network::Head& output = network_.output();
    if (encoding_.fields[output.field].content == data::Content::kTruths) return nn::Task::kBinary;
    if (output.is_multi_label) return nn::Task::kMultiLabel;
    const int depth = network_.graph.layout(output.logits.type().layout).depth;
    const bool is_chunked =
        depth == 1 && nn::are_chunk_tags(encoding_.vocabulary(output.field).tokens());
    return is_chunked ? nn::Task::kChunks : nn::Task::kLabel;
  }

  [[nodiscard]] nn::Task generating_task() const {
    if (encoding_.fields[network_.output().field].is_endless) return nn::Task::kRanking;
    if (encoding_.fields.size() == 1) return nn::Task::kText;
    return encoding_.format->has_alternatives() ? nn::Task::kTranscription : nn::Task::kTranslation;
  }

  const Document& document_;
  const data::Encoding& encoding_;
  Network& network_;
  std::map<std::string, std::vector<std::string>> shares_;
  std::map<ValueId, Network::Head> heads_;  ///< By their logits.
};

}  // namespace

std::unique_ptr<Network> build_network(const Document& document, const data::Encoding& encoding) {
  auto network = std::make_unique<Network>();
  try {
    NetworkBuilder(document, encoding, *network).build();
  } catch (const InputError& error) {
    const bool lacks_sequences =
        std::string_view(error.what()).find("expected sequences") != std::string::npos;
    if (!lacks_sequences || document.config.data().format() != Data::TABLE) throw;
    throw InputError(
        "{}; a column holds one id, unless data.column_types makes it a list or a text",
        error.what());
  }
  return network;
}

}  // namespace troupe::config
