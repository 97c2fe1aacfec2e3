#include "core/export/onnx_layers.h"

#include <limits>
#include <numeric>

#include "core/export/onnx_recurrent.h"

namespace troupe::onnx {
namespace {

using config::Layer;

constexpr float kLowest = std::numeric_limits<float>::lowest();

class LayerTranslator {
 public:
  LayerTranslator(const LayerSite& site, Layers& group)
      : site_(site), group_(group), translation_(group.translation()), g_(group.graph()) {}

  Rows embedding(const config::Embedding& options) {
    const Head& output = translation_.model().network->output();
    if (options.previous() && output.step && !output.is_scored_by_loss) {
      throw InputError(
          "it feeds a decoder its own output, and the search that does so is not part of a graph");
    }
    Rows ids = translation_.inputs().read(options.field());
    const ParameterSpec& table = translation_.saved().find(site_, "weight");
    const Name rows = translation_.weights(table);
    if (table.admission) ids.name = rows_of_keys(ids.name, translation_.saved().tokens(table));
    return {g_.op("Gather", {rows, ids.name}), ids.level, table.cols()};
  }

  Rows numbers(const std::string& field) {
    const Rows& values = translation_.inputs().read(field);
    return fold(g_, values.name, values.level, 1);
  }

  Rows sparse_input(const config::SparseInput& options) {
    const Rows ids = translation_.inputs().read(options.ids());
    const Level& level = *ids.level;
    const Index size = options.size();
    // Padding goes to a spare column.
    const Name places = g_.op("Where", {level.is_real, unfold(g_, ids), g_.integer(size)});
    const Name rows = g_.op("ScatterElements",
                            {g_.filled(level.lengths, size + 1, static_cast<float>(options.fill())),
                             g_.op("Reshape", {places, level.extent}),
                             g_.op("Reshape", {numbers(options.values()).name, level.extent})},
                            {{"axis", Index{1}}});
    return {g_.columns(rows, 0, size), level.parent, size};
  }

  Rows linear(const config::Linear& options) {
    return activate(product(input(options), "weight", options.bias()), options.activation());
  }

  Rows activate(const Rows& x, config::Activation activation) {
    if (activation == config::IDENTITY) return x;
    const auto [type, alpha, beta] = OnnxActivation::of(activation);
    std::vector<Attribute> attributes;
    if (alpha) attributes.push_back({"alpha", *alpha});
    if (beta) attributes.push_back({"beta", *beta});
    return {g_.op(type, {x.name}, attributes), x.level, x.width};
  }

  Rows concat(const config::Combine& options) {
    Rows joined;
    std::vector<Name> parts;
    for (const std::string& reference : options.inputs()) {
      const Rows part = group_.read(reference);
      parts.push_back(part.name);
      joined = {"", part.level, joined.width + part.width};
    }
    joined.name = g_.concat(parts, 1);
    return joined;
  }

  Rows combine(const config::Combine& options, const std::string& type) {
    Rows result = group_.read(options.inputs(0));
    for (int at = 1; at < options.inputs_size(); ++at) {
      result.name = g_.op(type, {result.name, group_.read(options.inputs(at)).name});
    }
    return result;
  }

  Outputs split(const config::Split& options) {
    const Rows x = input(options);
    Outputs parts;
    for (Index first = 0; const Index size : options.sizes()) {
      parts.emplace(fmt::format(".{}", parts.size()),
                    Rows{g_.columns(x.name, first, size), x.level, size});
      first += size;
    }
    return parts;
  }

  Rows layer_norm(const config::LayerNorm& options) {
    const Rows x = input(options);
    return {g_.op("LayerNormalization", {x.name, weights("weight"), weights("bias")},
                  {{"epsilon", static_cast<float>(options.epsilon())}}),
            x.level, x.width};
  }

  Rows pool(const config::Pool& options) {
    Rows x = input(options);
    if (options.has_weights()) x.name = g_.op("Mul", {x.name, group_.read(options.weights()).name});
    const Name sequences = unfold(g_, x);
    std::vector<Name> parts;
    for (const int kind : options.kinds()) parts.push_back(pool_one(sequences, *x.level, kind));
    return {g_.concat(parts, 1), x.level->parent, x.width * options.kinds_size()};
  }

  Rows expand(const config::Expand& options) {
    const Rows x = input(options);
    const Level* level = group_.read(options.like()).level;
    const Name shape = g_.concat({level->extent, g_.ints({1})}, 0);
    return fold(g_, g_.op("Expand", {g_.unsqueeze(x.name, 1), shape}), level, x.width);
  }

  Rows attention(const config::Attention& options) {
    const Rows query = group_.read(options.query());
    const Rows memory = group_.read(options.memory());
    const Name is_real = g_.transpose(memory.level->is_real, {0, 2, 1});
    const Name scores = attention_scores(options.kind(), query, memory);
    const Name shares = g_.op("Softmax", {g_.op("Where", {is_real, scores, g_.real(kLowest)})});
    // An empty memory would have equal shares of padding.
    const Name sums = g_.op("MatMul", {zero_unless(is_real, shares), unfold(g_, memory)});
    return fold(g_, sums, query.level, memory.width);
  }

  Rows softmax(const config::Softmax& options) {
    const bool has_bias = options.has_bias() ? options.bias() : !options.has_samples();
    const Rows x = input(options);
    const ConfiguredModel& model = translation_.model();
    const Head& output = model.network->output();
    if (output.form != Head::Form::kItems || output.name != site_.layer.key()) {
      return product(x, "weight", has_bias);
    }
    const Name last = pool_one(unfold(g_, x), *x.level, config::Pool::LAST);
    return product({last, x.level->parent, x.width}, "weight", has_bias);
  }

  /// The logits of 0 and of 1.
  Rows logistic(const config::Logistic& options) {
    const Rows score = product(input(options), "weight", /*has_bias=*/true);
    return {g_.concat({g_.filled(score.name, 1, 0), score.name}, 1), score.level, 2};
  }

  template <class Options>
  Rows input(const Options& options) {
    return group_.read(options.input());
  }

 private:
  Name weights(const std::string& role) {
    return translation_.weights(translation_.saved().find(site_, role));
  }

  Rows product(const Rows& x, const std::string& role, bool has_bias) {
    std::vector<Name> operands{x.name, weights(role)};
    if (has_bias) operands.push_back(weights("bias"));
    return {g_.op("Gemm", operands, {{"transB", Index{1}}}), x.level,
            translation_.saved().find(site_, role).rows()};
  }

  /// A key without a row gets the last, which is zeros.
  Name rows_of_keys(const Name& keys, const std::vector<std::string>& tokens) {
    if (tokens.empty()) throw InputError("training gave no key a row");
    Ints rows(tokens.size());
    std::iota(rows.begin(), rows.end(), 0);
    return g_.op(
        "LabelEncoder", {keys},
        {{"keys_strings", tokens}, {"values_int64s", rows}, {"default_int64", std::ssize(rows)}});
  }

  Name zero_unless(const Name& condition, const Name& x) {
    return g_.op("Where", {condition, x, g_.real(0)});
  }

  Name pool_one(const Name& x, const Level& level, int kind) {
    const Attribute drops_axis{"keepdims", Index{0}};
    const auto sum_where = [&](const Name& counts) {
      return g_.op("ReduceSum", {zero_unless(counts, x), g_.ints({1})}, {drops_axis});
    };
    if (kind == config::Pool::SUM) return sum_where(level.is_real);
    if (kind == config::Pool::FIRST) return sum_where(level.is_first);
    if (kind == config::Pool::LAST) return sum_where(level.is_last);
    if (kind == config::Pool::MEAN) {
      const Name counts = g_.cast(g_.op("Max", {level.lengths, g_.integer(1)}), FLOAT);
      return g_.op("Div", {sum_where(level.is_real), g_.unsqueeze(counts, 1)});
    }
    const Name real = g_.op("Where", {level.is_real, x, g_.real(kLowest)});
    return zero_unless(has_positions(g_, level),
                       g_.op("ReduceMax", {real}, {{"axes", Ints{1}}, drops_axis}));
  }

  /// [N, queries, T]
  Name attention_scores(config::Attention::Scoring kind, const Rows& query, const Rows& memory) {
    const auto by_memory = [&](const Rows& x) {
      return x.level == memory.level->parent ? g_.unsqueeze(x.name, 1) : unfold(g_, x);
    };
    if (kind != config::Attention::ADDITIVE) {
      const Rows keys = kind == config::Attention::DOT ? memory : product(memory, "weight", false);
      return g_.op("MatMul", {by_memory(query), g_.transpose(unfold(g_, keys), {0, 2, 1})});
    }
    const Name queries = g_.unsqueeze(by_memory(product(query, "query_weight", false)), 2);
    const Name keys = g_.unsqueeze(unfold(g_, product(memory, "key_weight", true)), 1);
    const Name hidden = g_.op("Tanh", {g_.op("Add", {queries, keys})});
    return g_.op("ReduceSum", {g_.op("Mul", {hidden, weights("scorer")}), g_.ints({3})},
                 {{"keepdims", Index{0}}});
  }

  const LayerSite& site_;
  Layers& group_;
  Translation& translation_;
  OnnxGraph& g_;
};

Outputs only(Rows rows) { return {{"", std::move(rows)}}; }

}  // namespace

Outputs translate_layer(const LayerSite& site, Layers& group) {
  const Layer& layer = site.layer;
  LayerTranslator as(site, group);
  // clang-format off
  switch (layer.kind_case()) {
    case Layer::kEmbedding: return only(as.embedding(layer.embedding()));
    case Layer::kNumbers: return only(as.numbers(layer.numbers().field()));
    case Layer::kSparseInput: return only(as.sparse_input(layer.sparse_input()));
    case Layer::kLinear: return only(as.linear(layer.linear()));
    case Layer::kActivation: return only(as.activate(as.input(layer.activation()), layer.activation().function()));
    case Layer::kConcat: return only(as.concat(layer.concat()));
    case Layer::kAdd: return only(as.combine(layer.add(), "Add"));
    case Layer::kMultiply: return only(as.combine(layer.multiply(), "Mul"));
    case Layer::kSplit: return as.split(layer.split());
    case Layer::kDropout: return only(as.input(layer.dropout()));
    case Layer::kLayerNorm: return only(as.layer_norm(layer.layer_norm()));
    case Layer::kPool: return only(as.pool(layer.pool()));
    case Layer::kExpand: return only(as.expand(layer.expand()));
    case Layer::kAttention: return only(as.attention(layer.attention()));
    case Layer::kLstm:
    case Layer::kGru:
    case Layer::kLstmCell:
    case Layer::kGruCell:
    case Layer::kCell: return translate_stateful_layer(site, group);
    case Layer::kSoftmax: return only(as.softmax(layer.softmax()));
    case Layer::kLogistic: return only(as.logistic(layer.logistic()));
    case Layer::KIND_NOT_SET: break;
  }
  // clang-format on
  throw InputError("the layer has no kind");
}

}  // namespace troupe::onnx
