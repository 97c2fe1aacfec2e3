#include "core/config/layers.h"

#include <numeric>

#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/ops/ops.h"

namespace troupe::config {
namespace {

// The schema's enums are numbered as the engine's are.
static_assert(HARD_SIGMOID == static_cast<int>(troupe::Activation::kHardSigmoid));
static_assert(Pool::LAST == static_cast<int>(PoolKind::kLast));

troupe::Activation activation_of(Activation activation) {
  return static_cast<troupe::Activation>(activation);
}

nn::CellOptions cell_options(const Recurrent& options, bool is_lstm) {
  using enum nn::CellKind;
  const bool is_basic = options.form() == Recurrent::BASIC;
  const nn::CellKind basic = is_lstm ? kBasicLstm : kBasicGru;
  const nn::CellKind cudnn = is_lstm ? kLstm : kGru;
  nn::CellOptions cell{.kind = is_basic ? basic : cudnn,
                       .hidden = options.hidden(),
                       .gate_activation = activation_of(options.gate_activation()),
                       .cell_activation = activation_of(options.cell_activation())};
  if (options.has_forget_bias()) {
    if (cell.kind != kBasicLstm)
      throw InputError("only an lstm with `form: basic` has a forget_bias");
    cell.forget_bias = options.forget_bias();
  }
  if (options.has_initial_c() && !is_lstm) throw InputError("a gru has no initial_c");
  return cell;
}

class LayerBuilder {
 public:
  LayerBuilder(nn::Scope& scope, LayerContext& context) : scope_(scope), context_(context) {}

  Value embedding(const Embedding& options) {
    const auto [ids, count] = context_.field(options.field());
    const Value table = scope_.table("weight", count, options.dim());
    context_.note_lookup(table, ids);
    return ops::lookup(table, ids);
  }

  Value linear(const Linear& options) {
    const Value product = nn::linear(scope_, input(options), options.size(), options.bias());
    return ops::activate(product, activation_of(options.activation()));
  }

  Value activate(const Activate& options) {
    return ops::activate(input(options), activation_of(options.function()));
  }

  Value concat(const Combine& options) { return ops::concat(inputs(options)); }

  Value fold(const Combine& options, Value (*combine)(Value, Value)) {
    const std::vector<Value> terms = inputs(options);
    return std::accumulate(terms.begin() + 1, terms.end(), terms.front(), combine);
  }

  LayerOutputs split(const Split& options) {
    const std::vector<Index> sizes(options.sizes().begin(), options.sizes().end());
    LayerOutputs outputs;
    for (const Value part : ops::split(input(options), sizes)) {
      outputs.emplace(fmt::format(".{}", outputs.size()), part);
    }
    return outputs;
  }

  Value dropout(const Dropout& options) {
    return ops::dropout(input(options), options.rate(), scope_.name());
  }

  Value layer_norm(const LayerNorm& options) {
    return nn::layer_norm(scope_, input(options), options.epsilon());
  }

  Value pool(const Pool& options) {
    std::vector<PoolKind> kinds;
    for (const int kind : options.kinds()) kinds.push_back(static_cast<PoolKind>(kind));
    return nn::pool(scope_, input(options), kinds, options.dropout(), options.drop_factor());
  }

  LayerOutputs recurrent(const Recurrent& options, bool is_lstm) {
    const Value x = input(options);
    const auto result = nn::recurrent(
        scope_, x,
        {.cell = cell_options(options, is_lstm),
         .layers = options.layers(),
         .bidirectional = options.bidirectional(),
         .reverse = options.reverse(),
         .dropout = options.dropout(),
         .initial = {options.has_initial_h() ? context_.read(options.initial_h()) : Value(),
                     options.has_initial_c() ? context_.read(options.initial_c()) : Value()}});
    LayerOutputs outputs{{"", result.sequence}, {".last", result.last}, {".h", result.states[0]}};
    if (is_lstm) outputs[".c"] = result.states[1];
    return outputs;
  }

  Value softmax(const Softmax& options) {
    const Value x = input(options);
    const auto [targets, classes] = context_.field(options.target());
    if (classes == 0)
      throw InputError("min_count leaves the field '{}' no labels", options.target());
    const Value logits = nn::linear(scope_, x, classes, options.bias());
    context_.add_head(logits, targets, ops::softmax_cross_entropy(logits, targets));
    return logits;
  }

 private:
  template <class Options>
  Value input(const Options& options) {
    return context_.read(options.input());
  }

  std::vector<Value> inputs(const Combine& options) {
    std::vector<Value> values;
    for (const std::string& reference : options.inputs())
      values.push_back(context_.read(reference));
    return values;
  }

  nn::Scope& scope_;
  LayerContext& context_;
};

LayerOutputs only(Value value) { return {{"", value}}; }

}  // namespace

LayerOutputs build_layer(const Layer& layer, nn::Scope& scope, LayerContext& context) {
  LayerBuilder build(scope, context);
  // clang-format off
  switch (layer.kind_case()) {
    case Layer::kEmbedding: return only(build.embedding(layer.embedding()));
    case Layer::kLinear: return only(build.linear(layer.linear()));
    case Layer::kActivation: return only(build.activate(layer.activation()));
    case Layer::kConcat: return only(build.concat(layer.concat()));
    case Layer::kAdd: return only(build.fold(layer.add(), ops::add));
    case Layer::kMultiply: return only(build.fold(layer.multiply(), ops::multiply));
    case Layer::kSplit: return build.split(layer.split());
    case Layer::kDropout: return only(build.dropout(layer.dropout()));
    case Layer::kLayerNorm: return only(build.layer_norm(layer.layer_norm()));
    case Layer::kPool: return only(build.pool(layer.pool()));
    case Layer::kLstm: return build.recurrent(layer.lstm(), /*is_lstm=*/true);
    case Layer::kGru: return build.recurrent(layer.gru(), /*is_lstm=*/false);
    case Layer::kSoftmax: return only(build.softmax(layer.softmax()));
    case Layer::KIND_NOT_SET: break;
  }
  // clang-format on
  throw InputError("the layer has no kind");
}

}  // namespace troupe::config
