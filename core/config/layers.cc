#include "core/config/layers.h"

#include <algorithm>
#include <numeric>

#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/ops/ops.h"

namespace troupe::config {
namespace {

// The schema's enums are numbered as the engine's are.
static_assert(HARD_SIGMOID == static_cast<int>(troupe::Activation::kHardSigmoid));
static_assert(Attention::ADDITIVE == static_cast<int>(nn::AttentionKind::kAdditive));
static_assert(Softmax::UNIFORM == static_cast<int>(ops::SamplingLaw::kUniform));
static_assert(Pool::LAST == static_cast<int>(PoolKind::kLast));

troupe::Activation activation_of(Activation activation) {
  return static_cast<troupe::Activation>(activation);
}

ops::Mask mask_of(bool same_mask) {
  return same_mask ? ops::Mask::kPerSequence : ops::Mask::kPerRow;
}

template <class Options>
nn::CellOptions cell_options(const Options& options, bool is_lstm, Index hidden) {
  using enum nn::CellKind;
  const bool is_basic = options.form() == BASIC;
  const nn::CellKind basic = is_lstm ? kBasicLstm : kBasicGru;
  const nn::CellKind cudnn = is_lstm ? kLstm : kGru;
  nn::CellOptions cell{.kind = is_basic ? basic : cudnn,
                       .hidden = hidden,
                       .gate_activation = activation_of(options.gate_activation()),
                       .cell_activation = activation_of(options.cell_activation())};
  if (options.has_forget_bias()) {
    if (cell.kind != kBasicLstm) {
      throw InputError("only an lstm with `form: basic` has a forget_bias");
    }
    cell.forget_bias = options.forget_bias();
  }
  return cell;
}

class LayerBuilder {
 public:
  using Reading = Network::Reading;

  LayerBuilder(nn::Scope& scope, LayerGroup& group)
      : scope_(scope), group_(group), model_(group.model()) {}

  Value embedding(const Embedding& options) {
    const bool is_raw = model_.is_raw(options.field());
    if (!is_raw && (options.has_admit_after() || options.has_capacity())) {
      throw InputError("admit_after and capacity are for a field with `raw: true`");
    }
    const Value table =
        is_raw ? scope_.keyed_table("weight", options.dim(),
                                    {std::max(options.admit_after(), 1), options.capacity()})
               : scope_.table("weight", model_.id_count(options.field()), options.dim());
    const Reading reading = options.previous() ? Reading::kPrevious : Reading::kIds;
    return ops::lookup(table, model_.read_field(options.field(), reading, table));
  }

  Value numbers(const std::string& field) { return model_.read_field(field, Reading::kNumbers); }

  Value sparse_input(const SparseInput& options) {
    const Value ids = model_.read_field(options.ids(), Reading::kIds);
    return ops::sparse_input(ids, numbers(options.values()), options.size(), options.fill());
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
    return ops::dropout(input(options), options.rate(), scope_.name(),
                        mask_of(options.same_mask()));
  }

  Value layer_norm(const LayerNorm& options) {
    return nn::layer_norm(scope_, input(options), options.epsilon());
  }

  Value pool(const Pool& options) {
    std::vector<PoolKind> kinds;
    for (const int kind : options.kinds()) kinds.push_back(static_cast<PoolKind>(kind));
    Value x = input(options);
    if (options.has_weights()) x = nn::weigh_rows(x, group_.read(options.weights()));
    return nn::pool(scope_, x, kinds, options.dropout(), options.drop_factor());
  }

  Value expand(const Expand& options) {
    return ops::expand(input(options), group_.read(options.like()).type().layout);
  }

  Value attention(const Attention& options) {
    if (options.has_hidden() && options.kind() != Attention::ADDITIVE) {
      throw InputError("only additive attention has a hidden layer");
    }
    const Value query = group_.read(options.query());
    return nn::attention(scope_, query, group_.read(options.memory()),
                         static_cast<nn::AttentionKind>(options.kind()),
                         options.has_hidden() ? options.hidden() : query.type().width);
  }

  LayerOutputs recurrent(const Recurrent& options, bool is_lstm) {
    if (options.has_initial_c() && !is_lstm) throw InputError("a gru has no initial_c");
    const Value x = input(options);
    const auto start = [&](const std::string& given) {
      const Index width =
          Index{options.hidden()} * options.layers() * (options.bidirectional() ? 2 : 1);
      return model_.carried_state(x.type().layout, given.empty() ? Value() : group_.read(given),
                                  width);
    };
    std::vector<Value> initial{start(options.initial_h())};
    if (is_lstm) initial.push_back(start(options.initial_c()));
    const auto result = nn::recurrent(scope_, x,
                                      {.cell = cell_options(options, is_lstm, options.hidden()),
                                       .layers = options.layers(),
                                       .bidirectional = options.bidirectional(),
                                       .reverse = options.reverse(),
                                       .dropout = options.dropout(),
                                       .mask = mask_of(options.same_mask()),
                                       .initial = initial});
    for (std::size_t state = 0; state < initial.size(); ++state) {
      model_.carry(initial[state], result.states[state]);
    }
    LayerOutputs outputs{{"", result.sequence}, {".last", result.last}, {".h", result.states[0]}};
    if (is_lstm) outputs[".c"] = result.states[1];
    return outputs;
  }

  LayerOutputs recurrent_step(const RecurrentStep& options, bool is_lstm) {
    if (options.has_c() != is_lstm) {
      throw InputError("an lstm_cell needs the state `c`, and a gru_cell has none");
    }
    const Value x = input(options);
    std::vector<Value> states{group_.read(options.h())};
    if (is_lstm) states.push_back(group_.read(options.c()));
    states = nn::make_cell(scope_, cell_options(options, is_lstm, states[0].type().width),
                           x.type().width)(x, states);
    LayerOutputs outputs{{"", states[0]}, {".h", states[0]}};
    if (is_lstm) outputs[".c"] = states[1];
    return outputs;
  }

  Value softmax(const Softmax& options) {
    const Value x = input(options);
    const std::string& field = options.target();
    const Index classes = model_.id_count(field);
    if (classes == 0) throw InputError("min_count leaves the field '{}' no labels", field);
    const bool is_sampled = options.has_samples();
    if (is_sampled && (options.bias() || options.label_smoothing() > 0)) {
      throw InputError("a sampled softmax has no bias and no label_smoothing");
    }
    const Value weight = is_sampled ? scope_.table("weight", classes, x.type().width)
                                    : scope_.matrix("weight", classes, x.type().width);
    const Value bias = has_bias(options) ? scope_.vector("bias", classes, 0) : Value();
    const Value targets = model_.read_field(field, Reading::kIds);

    const auto [logits, loss] = ops::linear_cross_entropy(
        x, weight, bias, targets, options.label_smoothing(), options.block());
    Network::Head head{.features = x,
                       .weight = weight,
                       .bias = bias,
                       .logits = logits,
                       .loss = loss,
                       .training_loss = loss};
    if (is_sampled) {
      const nn::SampledIds ids = sampled_ids(options, weight, targets);
      head.training_loss = nn::sampled_cross_entropy(x, weight, ids);
      head.sampling = ids.law;
    }
    model_.add_head(field, head);
    return logits;
  }

  Value logistic(const Logistic& options) {
    const Value logits = nn::logistic_scores(scope_, input(options));
    const Value loss =
        ops::softmax_cross_entropy(logits, model_.read_field(options.target(), Reading::kIds));
    model_.add_head(options.target(), {.logits = logits, .loss = loss, .training_loss = loss});
    return logits;
  }

 private:
  nn::SampledIds sampled_ids(const Softmax& options, Value table, Value targets) {
    const std::string& field = options.target();
    return {.targets = targets,
            .samples = model_.read_field(field, Reading::kSamples, {}, options.samples()),
            .target_rows = model_.read_field(field, Reading::kIds, table),
            .sample_rows = model_.read_field(field, Reading::kSamples, table, options.samples()),
            .zeros = model_.read_field(field, Reading::kZeros),
            .law = static_cast<ops::SamplingLaw>(options.sampling())};
  }

  template <class Options>
  Value input(const Options& options) {
    return group_.read(options.input());
  }

  std::vector<Value> inputs(const Combine& options) {
    std::vector<Value> values;
    for (const std::string& reference : options.inputs()) values.push_back(group_.read(reference));
    return values;
  }

  nn::Scope& scope_;
  LayerGroup& group_;
  ModelContext& model_;
};

LayerOutputs only(Value value) { return {{"", value}}; }

}  // namespace

LayerOutputs build_layer(const Layer& layer, nn::Scope& scope, LayerGroup& group) {
  if (group.is_step() &&
      (layer.has_embedding() || layer.has_numbers() || layer.has_sparse_input() ||
       has_loss(layer) || layer.has_cell() || layer.has_lstm() || layer.has_gru())) {
    throw InputError(
        "a layer over whole sequences belongs outside the cell; in a step there are lstm_cell and "
        "gru_cell");
  }
  LayerBuilder build(scope, group);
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
    case Layer::kExpand: return only(build.expand(layer.expand()));
    case Layer::kAttention: return only(build.attention(layer.attention()));
    case Layer::kCell: return build_cell(layer, group);
    case Layer::kLstmCell: return build.recurrent_step(layer.lstm_cell(), /*is_lstm=*/true);
    case Layer::kGruCell: return build.recurrent_step(layer.gru_cell(), /*is_lstm=*/false);
    case Layer::kNumbers: return only(build.numbers(layer.numbers().field()));
    case Layer::kSparseInput: return only(build.sparse_input(layer.sparse_input()));
    case Layer::kLogistic: return only(build.logistic(layer.logistic()));
    case Layer::KIND_NOT_SET: break;
  }
  // clang-format on
  throw InputError("the layer has no kind");
}

}  // namespace troupe::config
