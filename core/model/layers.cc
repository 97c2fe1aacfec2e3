#include "core/model/layers.h"

#include <algorithm>
#include <numeric>

#include "core/model/bert_layer.h"
#include "core/model/builder.h"
#include "core/model/column_group.h"
#include "core/model/nested_layers.h"
#include "core/nn/interactions.h"
#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/nn/similarity.h"
#include "core/nn/transformer.h"
#include "core/ops/convolution.h"
#include "core/ops/ops.h"
#include "core/ops/pairwise_dots.h"

namespace troupe {
namespace {
namespace layers {

using Reading = Network::Reading;

/// What a layer is built from.
struct Site {
  /// The value that an option names, or null if it was not given.
  [[nodiscard]] Value read(std::string_view key = "input") const {
    return options.has(key) ? group.read(options.text(key)) : Value();
  }

  [[nodiscard]] std::vector<Value> read_all(std::string_view key = "inputs") const {
    std::vector<Value> values;
    for (const std::string& reference : options.texts(key)) values.push_back(group.read(reference));
    return values;
  }

  [[nodiscard]] Activation activation(std::string_view key) const {
    return nn::choice_named<Activation>(
        options.text(key), {"identity", "sigmoid", "tanh", "relu", "elu", "hard_sigmoid"});
  }

  [[nodiscard]] ops::Mask mask() const {
    return options.flag("same_mask") ? ops::Mask::kPerSequence : ops::Mask::kPerRow;
  }

  const LayerSpec& layer;
  nn::Scope& scope;
  LayerGroup& group;
  const nn::Options& options = layer.options;
  ModelBuilder& model = group.model();
};

// Layers that read the data.

Value embedding(const Site& site) {
  const nn::Options& options = site.options;
  const data::Encoding& encoding = site.model.encoding();
  const std::string field = options.text("field");
  const bool is_raw = encoding.field(field).is_raw();
  if (!is_raw && (options.has("admit_after") || options.has("capacity"))) {
    throw InputError("admit_after and capacity are for a field with `raw: true`");
  }
  const Index dim = options.integer("dim");
  const Value table =
      is_raw ? site.scope.keyed_table("weight", dim, admission_of(options))
             : site.scope.table("weight", encoding.id_count(encoding.index_of(field)), dim);
  const Reading reading = options.flag("previous") ? Reading::kPrevious : Reading::kIds;
  return ops::lookup(table, site.model.read_field(field, reading, table));
}

std::vector<FieldUse> embedding_fields(const nn::Options& options) {
  return {{.field = options.text("field"),
           .key = "field",
           .is_target = options.flag("previous"),
           .is_generated = options.flag("previous"),
           .may_be_raw = true}};
}

Value numbers(const Site& site) {
  return site.model.read_field(site.options.text("field"), Reading::kNumbers);
}

std::vector<FieldUse> numbers_fields(const nn::Options& options) {
  return {{options.text("field"), "field", data::Content::kNumbers}};
}

Value sparse_input(const Site& site) {
  const nn::Options& options = site.options;
  const Value ids = site.model.read_field(options.text("ids"), Reading::kIds);
  const Value values = site.model.read_field(options.text("values"), Reading::kNumbers);
  return ops::sparse_input(ids, values, options.integer("size"), options.number("fill"));
}

std::vector<FieldUse> sparse_input_fields(const nn::Options& options) {
  return {{.field = options.text("ids"),
           .key = "ids",
           .content = data::Content::kIndices,
           .size = options.integer("size")},
          {options.text("values"), "values", data::Content::kNumbers}};
}

LayerOutputs pretrained(const Site& site) {
  return build_bert(site.options, site.scope, site.model);
}

LayerOutputs columns(const Site& site) {
  if (!site.layer.share.empty()) throw InputError("a group of columns cannot share its tables");
  return build_column_group(site.options, site.scope, site.model, site.read("add_to"));
}

// Layers that work row by row.

Value linear(const Site& site) {
  const Value product =
      nn::linear(site.scope, site.read(), site.options.integer("size"), site.options.flag("bias"));
  return ops::activate(product, site.activation("activation"));
}

Value activation(const Site& site) {
  return ops::activate(site.read(), site.activation("function"));
}

Value formula(const Site& site) {
  return ops::formula(site.options.text("text"),
                      [&](const std::string& name) { return site.group.read(name); });
}

Value concat(const Site& site) { return ops::concat(site.read_all()); }

template <Value (*Combine)(Value, Value)>
Value fold(const Site& site) {
  const std::vector<Value> terms = site.read_all();
  return std::accumulate(terms.begin() + 1, terms.end(), terms.front(), Combine);
}

LayerOutputs split(const Site& site) {
  LayerOutputs outputs;
  for (const Value part : ops::split(site.read(), site.options.integers("sizes"))) {
    outputs.emplace(fmt::format(".{}", outputs.size()), part);
  }
  return outputs;
}

Value dropout(const Site& site) {
  return ops::dropout(site.read(), site.options.number("rate"), site.scope.name(), site.mask());
}

Value layer_norm(const Site& site) {
  return nn::layer_norm(site.scope, site.read(), site.options.number("epsilon"));
}

Value rms_norm(const Site& site) {
  return nn::rms_norm(site.scope, site.read(), site.options.number("epsilon"));
}

Value row_softmax(const Site& site) { return ops::softmax(site.read()); }

Value cosine(const Site& site) {
  const std::vector<Value> pair = site.read_all();
  if (pair.size() != 2) throw InputError("a cosine takes two inputs, not {}", pair.size());
  return nn::cosine(pair[0], pair[1]);
}

// Layers between sequences and their rows.

Value pool(const Site& site) {
  std::vector<PoolKind> kinds;
  for (const std::string& kind : site.options.texts("kinds")) {
    kinds.push_back(nn::choice_named<PoolKind>(kind, {"sum", "mean", "max", "first", "last"}));
  }
  Value x = site.read();
  if (const Value weights = site.read("weights")) x = nn::weigh_rows(x, weights);
  return nn::pool(site.scope, x, kinds, site.options.number("dropout"),
                  site.options.number("drop_factor"));
}

Value expand(const Site& site) {
  const LayoutId sequences = site.read("like").type().layout;
  return ops::expand(site.read(), sequences);
}

Value attention(const Site& site) {
  const nn::Options& options = site.options;
  const auto kind =
      nn::choice_named<nn::AttentionKind>(options.text("kind"), {"dot", "general", "additive"});
  if (options.has("hidden") && kind != nn::AttentionKind::kAdditive) {
    throw InputError("only additive attention has a hidden layer");
  }
  const Value query = site.read("query");
  return nn::attention(site.scope, query, site.read("memory"), kind,
                       options.has("hidden") ? options.integer("hidden") : query.type().width);
}

Value convolution(const Site& site) {
  const nn::Options& options = site.options;
  const Value x = site.read();
  const ops::Taps taps{options.integer("kernel_size"), options.integer("dilation"),
                       options.integer("stride"), options.flag("causal")};
  const Index size = options.integer("size");
  const Value weight = site.scope.matrix("weight", size, taps.count * x.type().width);
  const Value bias = options.flag("bias") ? site.scope.vector("bias", size, 0) : Value();
  return ops::activate(ops::convolve(x, weight, bias, taps), site.activation("activation"));
}

// The layers of ranking models.

nn::MlpOptions mlp_options(const Site& site, double dropout_rate) {
  return {site.options.integers("sizes"), site.activation("activation"), dropout_rate};
}

Value mlp(const Site& site) {
  return nn::mlp(site.scope, site.read(), mlp_options(site, site.options.number("dropout")));
}

Value cross(const Site& site) {
  return nn::cross_network(site.scope, site.read(), site.options.integer("layers"),
                           site.options.integer("rank"));
}

Value joined_vectors(const Site& site) {
  const std::vector<Value> parts = site.read_all();
  for (std::size_t at = 0; at < parts.size(); ++at) {
    if (parts[at].type().width % site.options.integer("dim") == 0) continue;
    throw InputError("'{}' is {} wide, which is no multiple of dim",
                     site.options.texts("inputs")[at], parts[at].type().width);
  }
  return ops::concat(parts);
}

LayerOutputs factorization_machine(const Site& site) {
  const Value vector = nn::bi_interaction(joined_vectors(site), site.options.integer("dim"));
  return {{"", ops::sum_columns(vector)}, {".vector", vector}};
}

Value pairwise_dots(const Site& site) {
  return ops::pairwise_dots(joined_vectors(site), site.options.integer("dim"));
}

Value din_attention(const Site& site) {
  const Value query = site.read("query");
  return nn::din_attention(site.scope, query, site.read("memory"), mlp_options(site, 0),
                           site.options.flag("softmax"));
}

LayerOutputs mixture_of_experts(const Site& site) {
  std::vector<std::string> suffixes;
  for (const std::string& gate : site.options.texts("gates")) suffixes.push_back("_" + gate);
  if (suffixes.empty()) suffixes.emplace_back();
  const std::vector<Value> mixtures =
      nn::mixture_of_experts(site.scope, site.read(), site.options.integer("experts"),
                             mlp_options(site, site.options.number("dropout")), suffixes);
  if (!site.options.has("gates")) return {{"", mixtures.front()}};
  LayerOutputs outputs;
  for (const std::string& gate : site.options.texts("gates")) {
    if (gate.empty() || gate.find('.') != std::string::npos || outputs.contains("." + gate)) {
      throw InputError("each gate needs a name of its own, without a dot, unlike '{}'", gate);
    }
    outputs.emplace("." + gate, mixtures[outputs.size()]);
  }
  return outputs;
}

// The Transformer and its parts.

nn::PositionKind position_kind(const std::string& name) {
  return nn::choice_named<nn::PositionKind>(name, {"learned", "sinusoidal", "rotary", "none"});
}

AttentionPattern attention_pattern(const nn::Options& options) {
  return {.heads = options.integer("heads"),
          .key_heads = options.integer(options.has("key_heads") ? "key_heads" : "heads"),
          .causal = options.flag("causal"),
          .window = options.integer("window")};
}

nn::FeedForwardOptions feed_forward_options(const nn::Options& options) {
  return {options.integer("inner"), options.text("activation"), options.flag("gated"),
          options.flag("bias")};
}

Value positions(const Site& site) {
  return nn::add_positions(site.scope, site.read(), position_kind(site.options.text("kind")),
                           site.options.integer("max_length"));
}

Value multi_head_attention(const Site& site) {
  const nn::Options& options = site.options;
  const Value x = site.read();
  return nn::multi_head_attention(
      site.scope, x,
      {.pattern = attention_pattern(options),
       .rotary_base = options.flag("rotary") ? options.number("rotary_base") : 0,
       .dropout = options.number("dropout"),
       .bias = options.flag("bias")},
      site.read("memory"));
}

Value feed_forward(const Site& site) {
  return nn::feed_forward(site.scope, site.read(), feed_forward_options(site.options));
}

Value transformer(const Site& site) {
  const nn::Options& options = site.options;
  const Value x = site.read();
  return nn::transformer(
      site.scope, x,
      {.layers = options.integer("layers"),
       .pattern = attention_pattern(options),
       .feed = feed_forward_options(options),
       .norm = nn::choice_named<nn::NormKind>(options.text("norm"), {"layer", "rms"}),
       .norm_first = options.flag("norm_first"),
       .epsilon = options.number("epsilon"),
       .positions = position_kind(options.text("positions")),
       .max_length = options.integer("max_length"),
       .rotary_base = options.number("rotary_base"),
       .dropout = options.number("dropout"),
       .attention_dropout =
           options.number(options.has("attention_dropout") ? "attention_dropout" : "dropout"),
       .recompute = options.flag("recompute")},
      site.read("memory"));
}

// Recurrent layers.

bool is_lstm(const Site& site) { return site.layer.kind.starts_with("lstm"); }

nn::CellOptions cell_options(const Site& site, Index hidden) {
  using enum nn::CellKind;
  const nn::CellKind basic = is_lstm(site) ? kBasicLstm : kBasicGru;
  const nn::CellKind cudnn = is_lstm(site) ? kLstm : kGru;
  nn::CellOptions cell{.kind = site.options.text("form") == "basic" ? basic : cudnn,
                       .hidden = hidden,
                       .gate_activation = site.activation("gate_activation"),
                       .cell_activation = site.activation("cell_activation")};
  if (site.options.has("forget_bias")) {
    if (cell.kind != kBasicLstm) {
      throw InputError("only an lstm with `form: basic` has a forget_bias");
    }
    cell.forget_bias = site.options.number("forget_bias");
  }
  return cell;
}

LayerOutputs recurrent(const Site& site) {
  const nn::Options& options = site.options;
  if (options.has("initial_c") && !is_lstm(site)) throw InputError("a gru has no initial_c");
  const Value x = site.read();
  const auto start = [&](std::string_view key) {
    const Index width = options.integer("hidden") * options.integer("layers") *
                        (options.flag("bidirectional") ? 2 : 1);
    return site.model.carried_state(x.type().layout, site.read(key), width);
  };
  std::vector<Value> initial{start("initial_h")};
  if (is_lstm(site)) initial.push_back(start("initial_c"));
  const auto result = nn::recurrent(site.scope, x,
                                    {.cell = cell_options(site, options.integer("hidden")),
                                     .layers = static_cast<int>(options.integer("layers")),
                                     .bidirectional = options.flag("bidirectional"),
                                     .reverse = options.flag("reverse"),
                                     .dropout = options.number("dropout"),
                                     .mask = site.mask(),
                                     .initial = initial});
  for (std::size_t state = 0; state < initial.size(); ++state) {
    site.model.carry(initial[state], result.states[state], state == 0 ? ".h" : ".c");
  }
  LayerOutputs outputs{{"", result.sequence}, {".last", result.last}, {".h", result.states[0]}};
  if (is_lstm(site)) outputs[".c"] = result.states[1];
  return outputs;
}

LayerOutputs recurrent_step(const Site& site) {
  if (site.options.has("c") != is_lstm(site)) {
    throw InputError("an lstm_cell needs the state `c`, and a gru_cell has none");
  }
  const Value x = site.read();
  std::vector<Value> states{site.read("h")};
  if (is_lstm(site)) states.push_back(site.read("c"));
  states = nn::make_cell(site.scope, cell_options(site, states[0].type().width), x.type().width)(
      x, states);
  LayerOutputs outputs{{"", states[0]}, {".h", states[0]}};
  if (is_lstm(site)) outputs[".c"] = states[1];
  return outputs;
}

// Layers that hold layers of the user's own.

LayerOutputs block(const Site& site) { return build_block(site.layer, site.group); }

LayerOutputs cell(const Site& site) { return build_cell(site.layer, site.group); }

// The table.

enum class Place : std::uint8_t { kAnywhere, kOutsideCells };

struct Definition {
  LayerOutputs (*build)(const Site&);
  Place place = Place::kAnywhere;
  std::vector<FieldUse> (*fields)(const nn::Options&) = nullptr;
};

/// For a layer with one output.
template <Value (*Build)(const Site&)>
LayerOutputs one(const Site& site) {
  return {{"", Build(site)}};
}

const Definition& definition_of(const LayerSpec& layer) {
  using enum Place;
  static const std::map<std::string, Definition> kinds{
      {"embedding", {one<embedding>, kOutsideCells, embedding_fields}},
      {"numbers", {one<numbers>, kOutsideCells, numbers_fields}},
      {"sparse_input", {one<sparse_input>, kOutsideCells, sparse_input_fields}},
      {"pretrained", {pretrained, kOutsideCells, fields_of_bert}},
      {"columns", {columns, kOutsideCells, fields_of_column_group}},
      {"linear", {one<linear>}},
      {"activation", {one<activation>}},
      {"formula", {one<formula>}},
      {"concat", {one<concat>}},
      {"add", {one<fold<ops::add>>}},
      {"multiply", {one<fold<ops::multiply>>}},
      {"split", {split}},
      {"dropout", {one<dropout>}},
      {"layer_norm", {one<layer_norm>}},
      {"rms_norm", {one<rms_norm>}},
      {"row_softmax", {one<row_softmax>}},
      {"cosine", {one<cosine>}},
      {"pool", {one<pool>}},
      {"expand", {one<expand>}},
      {"attention", {one<attention>}},
      {"convolution", {one<convolution>, kOutsideCells}},
      {"mlp", {one<mlp>}},
      {"cross", {one<cross>}},
      {"factorization_machine", {factorization_machine}},
      {"pairwise_dots", {one<pairwise_dots>}},
      {"din_attention", {one<din_attention>, kOutsideCells}},
      {"mixture_of_experts", {mixture_of_experts}},
      {"positions", {one<positions>, kOutsideCells}},
      {"multi_head_attention", {one<multi_head_attention>, kOutsideCells}},
      {"feed_forward", {one<feed_forward>}},
      {"transformer", {one<transformer>, kOutsideCells}},
      {"block", {block}},
      {"lstm", {recurrent, kOutsideCells}},
      {"gru", {recurrent, kOutsideCells}},
      {"lstm_cell", {recurrent_step}},
      {"gru_cell", {recurrent_step}},
      {"cell", {cell, kOutsideCells}},
  };
  const auto found = kinds.find(layer.kind);
  if (found == kinds.end()) throw InputError("there is no kind of layer '{}'", layer.kind);
  return found->second;
}

}  // namespace layers
}  // namespace

LayerOutputs build_layer(const LayerSpec& layer, nn::Scope& scope, LayerGroup& group) {
  const HeadKind* head = head_kind_of(layer);
  if (group.is_step() &&
      (head != nullptr || layers::definition_of(layer).place == layers::Place::kOutsideCells)) {
    throw InputError(
        "a layer over whole sequences belongs outside the cell; in a step there are lstm_cell and "
        "gru_cell");
  }
  if (group.is_inner() && (head != nullptr || layers::definition_of(layer).fields != nullptr)) {
    throw InputError("a head, or a layer that reads a field, belongs outside the block");
  }
  const layers::Site site{layer, scope, group};
  if (head == nullptr) return layers::definition_of(layer).build(site);
  return {{"", site.model.add_head(*head, layer, scope, site.read())}};
}

std::vector<FieldUse> fields_read_by(const LayerSpec& layer) {
  const auto fields =
      head_kind_of(layer) != nullptr ? nullptr : layers::definition_of(layer).fields;
  return fields == nullptr ? std::vector<FieldUse>() : fields(layer.options);
}

const HeadKind* head_kind_of(const LayerSpec& layer) {
  const auto found = std::ranges::find(head_kinds(), layer.kind, &HeadKind::name);
  return found == head_kinds().end() ? nullptr : &*found;
}

}  // namespace troupe
