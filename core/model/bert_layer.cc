#include "core/model/bert_layer.h"

#include "core/model/bert_architecture.h"
#include "core/model/builder.h"
#include "core/ops/layer_norm.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

std::optional<Index> integer_if_given(const nn::Options& options, std::string_view key) {
  return options.has(key) ? std::optional(options.integer(key)) : std::nullopt;
}

data::TextLimit text_limit(const nn::Options& options, const BertArchitecture& architecture) {
  if (options.has("pair") && options.text("long_texts") == "windows") {
    throw InputError("a pair of texts cannot be read in windows");
  }
  return {architecture.checked_length(integer_if_given(options, "max_length")),
          !options.has("pair") && options.text("long_texts") != "cut"};
}

}  // namespace

LayerOutputs build_bert(const nn::Options& options, nn::Scope& scope, ModelBuilder& model) {
  using enum data::EncoderField::Part;
  const auto architecture = BertArchitecture::from_text(options.text("architecture"));
  const LayerRates rates{integer_if_given(options, "freeze"),
                         options.has("rate_decay") ? options.number("rate_decay") : 1};
  for (const BertTensor& tensor : tensors_of(architecture)) {
    scope.set_defaults(tensor.role, rates.options_at(tensor.depth, architecture.layers));
  }
  const auto read = [&](data::EncoderField::Part part, Value table = {}) {
    return model.read_field(data::EncoderField::name_of(options.text("field"), part),
                            Network::Reading::kIds, table);
  };
  const auto [max_length, has_windows] = text_limit(options, architecture);
  const Index width = architecture.width;

  const Value words = scope.table("words", architecture.vocabulary, width);
  Value x = ops::lookup(words, read(kIds, words));
  x = ops::add(x, ops::lookup(scope.matrix("positions", architecture.positions, width),
                              ops::positions_in_segments(x, max_length)));
  if (options.has("pair") && architecture.types == 1) {
    throw InputError("the model has only one token type, and so takes no pair");
  }
  if (architecture.types > 0) {
    // A lone text has the type 0 throughout, as segments of one row have the position 0.
    const Value types = options.has("pair") ? read(kTypes) : ops::positions_in_segments(x, 1);
    x = ops::add(x, ops::lookup(scope.matrix("types", architecture.types, width), types));
  }
  const Value gain = scope.vector("norm_weight", width, 1);
  x = ops::layer_norm(x, gain, scope.vector("norm_bias", width, 0), architecture.epsilon);

  nn::TransformerOptions blocks = architecture.blocks();
  if (options.has("dropout")) blocks.dropout = blocks.attention_dropout = options.number("dropout");
  blocks.pattern.segment = has_windows ? max_length : 0;
  blocks.recompute = options.flag("recompute");
  x = nn::transformer(scope, ops::dropout(x, blocks.dropout, scope.name()), blocks);

  LayerOutputs outputs{{"", x}};
  if (model.encoding().find(data::EncoderField::name_of(options.text("field"), kWordStarts))) {
    outputs[".words"] = ops::lookup(x, read(kWordStarts));
  }
  if (architecture.has_pooler) {
    const Value weight = scope.matrix("pooler_weight", width, width);
    const Value first = ops::pool(x, PoolKind::kFirst);
    outputs[".pooler"] = ops::activate(
        ops::linear(first, weight, scope.vector("pooler_bias", width, 0)), Activation::kTanh);
  }
  return outputs;
}

std::vector<FieldUse> fields_of_bert(const nn::Options& options) {
  const auto architecture = BertArchitecture::from_text(options.text("architecture"));
  return {{.field = options.text("field"),
           .key = "field",
           .encoder = data::EncoderField{text_limit(options, architecture), architecture.tokenizer},
           .pair = options.text("pair")}};
}

}  // namespace troupe
