#include "core/model/bert_architecture.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

namespace troupe {
namespace {
namespace bert_names {

/// BERT's name for something, and DistilBERT's.
struct Name {
  [[nodiscard]] const char* in(const BertArchitecture& model) const {
    return model.is_distilled ? distilled : plain;
  }

  const char* plain;
  const char* distilled = plain;
};

struct Size {
  Name key;
  Index BertArchitecture::* member;
  Index most;
};

constexpr std::array kSizes{
    Size{{"vocab_size"}, &BertArchitecture::vocabulary, 10'000'000},
    Size{{"max_position_embeddings"}, &BertArchitecture::positions, 1'000'000},
    Size{{"hidden_size", "dim"}, &BertArchitecture::width, 100'000},
    Size{{"num_hidden_layers", "n_layers"}, &BertArchitecture::layers, 999},
    Size{{"num_attention_heads", "n_heads"}, &BertArchitecture::heads, 999},
    Size{{"intermediate_size", "hidden_dim"}, &BertArchitecture::inner, 1'000'000}};
constexpr Name kType{"bert", "distilbert"};
constexpr Name kActivation{"hidden_act", "activation"};
constexpr Name kDropout{"hidden_dropout_prob", "dropout"};
constexpr Name kAttentionDropout{"attention_probs_dropout_prob", "attention_dropout"};
constexpr const char* kOwnKeys = "troupe";

Index size_at(const nlohmann::json& config, const char* key, Index most) {
  const nlohmann::json size = config.value(key, nlohmann::json());
  if (size.is_number_integer() && size >= 1 && size <= most) return size;
  throw InputError("{} should be from 1 to {}, but is {}", key, most, size.dump());
}

void check_supported(const nlohmann::json& config) {
  const std::string type = config.value("model_type", "");
  if (type != kType.plain && type != kType.distilled) {
    throw InputError("the model_type '{}' is not supported; bert and distilbert are", type);
  }
  if (const std::string kind = config.value("position_embedding_type", "absolute");
      kind != "absolute") {
    throw InputError("the position_embedding_type '{}' is not supported; absolute is", kind);
  }
  for (const char* key : {"is_decoder", "add_cross_attention"}) {
    if (config.value(key, false)) throw InputError("a model with {} is not supported", key);
  }
  // Such a model says that it is a BERT, but has code of its own.
  if (config.contains(nlohmann::json::json_pointer("/auto_map/AutoModel"))) {
    throw InputError("the architecture {} is not supported",
                     config.at("auto_map").at("AutoModel").dump());
  }
}

BertArchitecture read(const nlohmann::json& config) {
  check_supported(config);
  BertArchitecture model{.is_distilled = config.at("model_type") == kType.distilled};
  for (const auto& [key, member, most] : kSizes) {
    model.*member = size_at(config, key.in(model), most);
  }
  if (!model.is_distilled) model.types = size_at(config, "type_vocab_size", 1000);
  model.activation = config.value(kActivation.in(model), "gelu");
  if (model.activation != "gelu" && model.activation != "relu" && model.activation != "silu") {
    throw InputError("the activation '{}' is not supported; gelu, relu and silu are",
                     model.activation);
  }
  model.epsilon = config.value("layer_norm_eps", 1e-12);
  model.dropout = config.value(kDropout.in(model), 0.1);
  model.attention_dropout = config.value(kAttentionDropout.in(model), 0.1);
  if (const auto own = config.find(kOwnKeys); own != config.end()) {
    model.has_pooler = own->at("pooler");
    model.tokenizer = {own->at("lowercase"), own->at("strip_accents"), own->at("split_chinese")};
  }
  return model;
}

/// A linear layer or a norm of a block.
struct Module {
  const char* role;
  std::vector<Name> parts;
  Index outputs = 0;
  Index inputs = 0;  ///< 0 for a norm.
};

std::vector<Module> modules_of_block(Index width, Index inner) {
  return {{"attention_qkv",
           {{"attention.self.query", "attention.q_lin"},
            {"attention.self.key", "attention.k_lin"},
            {"attention.self.value", "attention.v_lin"}},
           3 * width,
           width},
          {"attention_out", {{"attention.output.dense", "attention.out_lin"}}, width, width},
          {"attention_norm", {{"attention.output.LayerNorm", "sa_layer_norm"}}, width},
          {"feed_inner", {{"intermediate.dense", "ffn.lin1"}}, inner, width},
          {"feed_out", {{"output.dense", "ffn.lin2"}}, width, inner},
          {"feed_norm", {{"output.LayerNorm", "output_layer_norm"}}, width}};
}

}  // namespace bert_names
}  // namespace

BertArchitecture BertArchitecture::from_text(std::string_view text) {
  try {
    return bert_names::read(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    throw InputError("it is damaged: {}", error.what());
  }
}

std::string BertArchitecture::to_text() const {
  namespace names = bert_names;
  nlohmann::ordered_json config{{"model_type", names::kType.in(*this)}};
  for (const auto& [key, member, most] : names::kSizes) config[key.in(*this)] = this->*member;
  if (!is_distilled) config["type_vocab_size"] = types;
  config[names::kActivation.in(*this)] = activation;
  config["layer_norm_eps"] = epsilon;
  config[names::kDropout.in(*this)] = dropout;
  config[names::kAttentionDropout.in(*this)] = attention_dropout;
  config[names::kOwnKeys] = {{"pooler", has_pooler},
                             {"lowercase", tokenizer.lowercase},
                             {"strip_accents", tokenizer.strip_accents},
                             {"split_chinese", tokenizer.split_chinese}};
  return config.dump();
}

nn::TransformerOptions BertArchitecture::blocks() const {
  return {.layers = layers,
          .pattern = {heads, heads},
          .feed = {inner, activation},
          .norm_first = false,
          .epsilon = epsilon,
          .positions = nn::PositionKind::kNone,
          .dropout = dropout,
          .attention_dropout = attention_dropout};
}

Index BertArchitecture::checked_length(std::optional<Index> max_length) const {
  const Index length = max_length.value_or(positions);
  if (length >= data::kShortestEncoderInput && length <= positions) return length;
  throw InputError("max_length should be from {} to the model's {} positions, but is {}",
                   data::kShortestEncoderInput, positions, length);
}

std::vector<Index> BertTensor::shape_of_part() const {
  std::vector<Index> own = shape;
  own.front() /= std::ssize(parts);
  return own;
}

std::vector<BertTensor> tensors_of(const BertArchitecture& architecture) {
  const Index width = architecture.width;
  std::vector<BertTensor> all{
      {"words", {architecture.vocabulary, width}, {"embeddings.word_embeddings.weight"}},
      {"positions", {architecture.positions, width}, {"embeddings.position_embeddings.weight"}}};
  if (architecture.types > 0) {
    all.push_back(
        {"types", {architecture.types, width}, {"embeddings.token_type_embeddings.weight"}});
  }
  const auto add = [&](const bert_names::Module& module, const std::string& prefix,
                       const std::string& suffix, Index depth) {
    for (const std::string_view kind : {"weight", "bias"}) {
      BertTensor& tensor = all.emplace_back(BertTensor{
          fmt::format("{}_{}{}", module.role, kind, suffix), {module.outputs}, {}, depth});
      if (kind == "weight" && module.inputs > 0) tensor.shape.push_back(module.inputs);
      for (const bert_names::Name& part : module.parts) {
        tensor.parts.push_back(fmt::format("{}.{}.{}", prefix, part.in(architecture), kind));
      }
    }
  };
  add({"norm", {{"LayerNorm"}}, width}, "embeddings", "", 0);
  const char* stack = bert_names::Name{"encoder", "transformer"}.in(architecture);
  for (Index layer = 0; layer < architecture.layers; ++layer) {
    for (const auto& module : bert_names::modules_of_block(width, architecture.inner)) {
      add(module, fmt::format("{}.layer.{}", stack, layer), fmt::format("_l{}", layer), layer + 1);
    }
  }
  if (architecture.has_pooler) {
    add({"pooler", {{"dense"}}, width, width}, "pooler", "", architecture.layers + 1);
  }
  return all;
}

nn::ParameterOptions LayerRates::options_at(Index depth, Index layers) const {
  if (frozen_blocks && *frozen_blocks > layers) {
    throw InputError("{} blocks cannot be frozen in a model of {}", *frozen_blocks, layers);
  }
  // The values are about to be loaded, so none is drawn.
  nn::ParameterOptions options{.initializer = Initializer::constant(0),
                               .rate_factor = std::pow(decay, std::max<Index>(layers - depth, 0))};
  if (frozen_blocks >= depth) options.frozen = true;
  return options;
}

}  // namespace troupe
