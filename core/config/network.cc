#include "core/config/network.h"

#include <algorithm>
#include <map>

#include "core/base/suggest.h"
#include "core/config/document.h"
#include "core/config/layers.h"
#include "core/data/dataset.h"
#include "core/passes/differentiate.h"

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
  }
  return options;
}

// NOLINTBEGIN(misc-no-recursion): as deep as the model.

/// Builds each layer when it is first read, so that a config's order does not matter.
class NetworkBuilder final : public LayerContext {
 public:
  NetworkBuilder(const Document& document, const data::Encoding& encoding, Network& network)
      : document_(document), encoding_(encoding), network_(network) {}

  void build_all() {
    for (const Layer& layer : document_.config.model()) {
      const LayerOutputs& outputs = outputs_of(layer);
      if (layer.has_softmax()) network_.heads.push_back(heads_.at(outputs.at("").id()));
    }
    if (network_.heads.empty())
      document_.locations.fail("model", "there is no loss; add a softmax layer");
    for (const Layer& layer : document_.config.model()) {
      if (!layer.has_softmax() && !built_[layer.key()].is_read) {
        document_.locations.fail("model." + layer.key(), "no other layer reads this one");
      }
    }
  }

  Value read(const std::string& reference) override {
    const std::size_t dot = std::min(reference.find('.'), reference.size());
    const std::string name = reference.substr(0, dot);
    const LayerOutputs& outputs = outputs_of(layer_named(name));
    built_[name].is_read = true;
    if (const auto found = outputs.find(reference.substr(dot)); found != outputs.end())
      return found->second;
    std::vector<std::string> known;
    for (const auto& [suffix, value] : outputs) known.push_back(name + suffix);
    throw InputError("there is no output '{}'; {}", reference, suggest(reference, known));
  }

  FieldIds field(const std::string& name) override {
    const auto index = static_cast<int>(
        std::ranges::find(encoding_.fields, name, &data::Field::name) - encoding_.fields.begin());
    Graph& graph = network_.graph;
    LayoutId layout = graph.examples_layout();
    for (const std::string& level : encoding_.fields.at(index).levels())
      layout = graph.nested_layout(level, layout);
    const Value ids = graph.leaf(name, {.dtype = DType::kInt64, .layout = layout, .width = 1});
    network_.inputs.push_back({.field = index, .ids = ids});
    return {ids, encoding_.id_count(index)};
  }

  void note_lookup(Value table, Value ids) override {
    const std::vector<Value>& leaves = network_.parameters.leaves();
    const auto parameter = static_cast<int>(std::ranges::find(leaves, table) - leaves.begin());
    const data::Field& field = encoding_.fields[input_of(ids).field];
    for (const Network::Input& other : network_.inputs) {
      const data::Field& other_field = encoding_.fields[other.field];
      if (other.table == parameter && other_field.vocabulary != field.vocabulary) {
        throw InputError(
            "the fields '{}' and '{}' share a table, so they need the same `vocabulary`",
            other_field.name, field.name);
      }
    }
    input_of(ids).table = parameter;
  }

  void add_head(Value logits, Value targets, Value loss) override {
    heads_[logits.id()] = {input_of(targets).field, logits, loss,
                           targets.type().layout != logits.type().layout};
  }

 private:
  struct Built {
    std::optional<LayerOutputs> outputs;  ///< Absent while the layer is being built.
    bool is_read = false;
  };

  Network::Input& input_of(Value ids) {
    return *std::ranges::find(network_.inputs, ids, &Network::Input::ids);
  }

  [[nodiscard]] const Layer& layer_named(const std::string& name) const {
    std::vector<std::string> names;
    for (const Layer& layer : document_.config.model()) {
      if (layer.key() == name) return layer;
      names.push_back(layer.key());
    }
    throw InputError("there is no layer '{}'; {}", name, suggest(name, names));
  }

  const LayerOutputs& outputs_of(const Layer& layer) {
    const auto [entry, is_new] = built_.try_emplace(layer.key());
    std::optional<LayerOutputs>& outputs = entry->second.outputs;
    if (is_new) outputs = build(layer);
    if (!outputs) throw InputError("'{}' would depend on itself", layer.key());
    return *outputs;
  }

  LayerOutputs build(const Layer& layer) {
    const DType dtype =
        document_.config.train().dtype() == Train::FLOAT64 ? DType::kFloat64 : DType::kFloat32;
    nn::Scope scope(network_.parameters, layer.key(), dtype, scope_options(layer));
    try {
      LayerOutputs outputs = build_layer(layer, scope, *this);
      scope.check_options_used();
      return outputs;
    } catch (const LayerError&) {
      throw;
    } catch (const InputError& error) {
      throw LayerError("{}", document_.locations.message("model." + layer.key(), error.what()));
    }
  }

  const Document& document_;
  const data::Encoding& encoding_;
  Network& network_;
  std::map<std::string, Built> built_;
  std::map<ValueId, Network::Head> heads_;  ///< By their logits.
};

// NOLINTEND(misc-no-recursion)

nn::Task task_of(const Network& network, const data::Encoding& encoding) {
  const Network::Head& output = network.output();
  if (output.is_multi_label) return nn::Task::kMultiLabel;
  const int depth = network.graph.layout(output.logits.type().layout).depth;
  const bool is_chunked =
      depth == 1 && nn::are_chunk_tags(encoding.vocabulary(output.field).tokens());
  return is_chunked ? nn::Task::kChunks : nn::Task::kLabel;
}

}  // namespace

std::unique_ptr<Network> build_network(const Document& document, const data::Encoding& encoding) {
  auto network = std::make_unique<Network>();
  NetworkBuilder(document, encoding, *network).build_all();
  std::vector<Value> losses;
  for (const Network::Head& head : network->heads) losses.push_back(head.loss);
  network->gradients = differentiate(losses, network->parameters.leaves());
  network->task = task_of(*network, encoding);
  return network;
}

}  // namespace troupe::config
