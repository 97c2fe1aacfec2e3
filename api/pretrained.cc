#include <troupe/pretrained.h>

#include "api/access.h"
#include "api/model_state.h"
#include "core/base/numbers_from.h"
#include "core/data/io/text.h"
#include "core/model/bert_folder.h"

namespace troupe::api {
namespace {

/// Two of the model's vocabularies keep the tokens and the architecture, so that a saved model
/// needs no other folder.
struct KeptEncoder {
  KeptEncoder(detail::ModelState& model, const std::string& name, const Path& from) {
    if (!model.vocabularies().contains(name + ".architecture")) {
      folder.emplace(from);
      for (const std::string& token : folder->tokenizer().tokens()) {
        model.vocabulary(name + ".pieces").add(token);
      }
      model.vocabulary(name + ".architecture").add(folder->architecture().to_text());
    }
    const data::Vocabulary& kept = model.vocabulary(name + ".architecture");
    architecture = BertArchitecture::from_text(kept.size() == 0 ? "" : kept.token(0));
    tokens = model.vocabulary(name + ".pieces").tokens();
  }

  std::optional<BertFolder> folder;  ///< If the weights are yet to be read.
  BertArchitecture architecture;
  std::vector<std::string> tokens;
};

using ParametersByRole = std::map<std::string, Parameter>;

ParametersByRole declare_encoder(Model& model, const std::string& name, const KeptEncoder& kept,
                                 const PretrainedOptions& options) {
  ParametersByRole all;
  const LayerRates rates{options.freeze, options.rate_decay};
  for (const BertTensor& tensor : tensors_of(kept.architecture)) {
    const nn::ParameterOptions rate = rates.options_at(tensor.depth, kept.architecture.layers);
    ParameterOptions own{Initializer::constant(0), rate.frozen.value_or(false),
                         rate.rate_factor.value_or(1)};
    const std::string whole = name + "." + tensor.role;
    Parameter& parameter = all[tensor.role];
    if (tensor.role == "words") {
      own.placement = options.words;
      parameter = model.table(whole, tensor.shape[0], tensor.shape[1], own);
    } else {
      parameter = tensor.shape.size() == 1
                      ? model.vector(whole, tensor.shape[0], own)
                      : model.matrix(whole, tensor.shape[0], tensor.shape[1], own);
    }
    if (!kept.folder) continue;
    std::vector<double> values(parameter.rows() * parameter.width());
    kept.folder->read(tensor, 0, values);
    parameter.set(values);
  }
  return all;
}

TransformerOptions blocks_of(const BertArchitecture& model, const PretrainedOptions& options) {
  const std::optional<double> dropout = options.dropout;
  return {.layers = model.layers,
          .attention = {.heads = model.heads, .dropout = dropout.value_or(model.attention_dropout)},
          .inner = model.inner,
          .activation = model.activation,
          .norm_first = false,
          .epsilon = model.epsilon,
          .positions = TransformerOptions::Positions::kNone,
          .dropout = dropout.value_or(model.dropout),
          .recompute = options.recompute};
}

EncodedText to_public(data::EncodedText text) {
  return {std::move(text.ids), std::move(text.types), std::move(text.word_starts), text.is_long};
}

}  // namespace

class detail::EncoderState {
 public:
  EncoderState(Model& owner, const std::string& name, KeptEncoder&& kept,
               const PretrainedOptions& options)
      : model(Access::state(owner)),
        architecture(kept.architecture),
        limit{architecture.checked_length(options.max_length), options.windows},
        dropout_rate(options.dropout.value_or(architecture.dropout)),
        parameters(declare_encoder(owner, name, kept, options)),
        tokenizer(std::move(kept.tokens), architecture.tokenizer),
        blocks(owner, name, architecture.width, blocks_of(architecture, options)) {}

  Expr encode_window(Graph& graph, const EncodedText& text, Index first) const {
    const Index count = std::min(limit.max_length, std::ssize(text.ids) - first);
    const auto part_of = [&](const std::vector<Index>& all) {
      return all.empty() ? std::vector<Index>(count)
                         : std::vector(all.begin() + first, all.begin() + first + count);
    };
    Expr x = graph.lookup(parameters.at("words"), part_of(text.ids)) +
             graph.lookup(parameters.at("positions"), numbers_from(0, count));
    if (architecture.types > 0) x = x + graph.lookup(parameters.at("types"), part_of(text.types));
    x = normalize(x, architecture.epsilon) * parameters.at("norm_weight") +
        parameters.at("norm_bias");
    return blocks(dropout(x, dropout_rate));
  }

  std::shared_ptr<ModelState> model;
  BertArchitecture architecture;
  data::TextLimit limit;
  double dropout_rate;
  ParametersByRole parameters;
  data::WordPiece tokenizer;
  Transformer blocks;
};

PretrainedEncoder::PretrainedEncoder(Model& model, const std::string& name,
                                     const std::filesystem::path& folder,
                                     const PretrainedOptions& options, Where where)
    : state_(detail::blame(where, [&] {
        return std::make_shared<detail::EncoderState>(
            model, name, KeptEncoder(*detail::Access::state(model), name, folder), options);
      })) {}

Index PretrainedEncoder::width() const { return state_->architecture.width; }

EncodedText PretrainedEncoder::tokenize(std::string_view text, Where where) const {
  return tokenize_words(data::split_words(text), where);
}

EncodedText PretrainedEncoder::tokenize_words(const std::vector<std::string>& words,
                                              Where where) const {
  const data::TokenViews views(words.begin(), words.end());
  return detail::blame(
      where, [&] { return to_public(data::encode_text(state_->tokenizer, views, state_->limit)); });
}

EncodedText PretrainedEncoder::tokenize_pair(std::string_view first, std::string_view second,
                                             Where where) const {
  return detail::blame(where, [&] {
    return to_public(
        data::encode_pair(state_->tokenizer, {&first, 1}, {&second, 1}, state_->limit.max_length));
  });
}

Expr PretrainedEncoder::operator()(Graph& graph, const EncodedText& text, Where where) const {
  return detail::blame(where, [&] {
    if (text.ids.empty() || (!text.types.empty() && text.types.size() != text.ids.size())) {
      throw InputError("a text needs ids, and no types or as many, got {} and {}", text.ids.size(),
                       text.types.size());
    }
    std::vector<Expr> windows;
    for (Index first = 0; first < std::ssize(text.ids); first += state_->limit.max_length) {
      windows.push_back(state_->encode_window(graph, text, first));
    }
    return windows.size() == 1 ? windows.front() : stack(windows);
  });
}

Expr PretrainedEncoder::pooler(const Operand& rows) const {
  if (!state_->architecture.has_pooler) {
    throw detail::at_line(detail::Access::where(rows), "the encoder has no pooler");
  }
  const Expr first = row(rows, 0);
  return tanh(linear({first, detail::Access::where(rows)}, state_->parameters.at("pooler_weight"),
                     state_->parameters.at("pooler_bias")));
}

void PretrainedEncoder::save(const std::filesystem::path& folder, Where where) const {
  // Reading a split table takes all workers.
  const std::vector<double> words = state_->parameters.at("words").values();
  if (state_->model->worker().rank() != 0) return;
  const auto values_of = [&](const BertTensor& tensor) {
    const std::vector<double> values =
        tensor.role == "words" ? words : state_->parameters.at(tensor.role).values();
    return std::vector<float>(values.begin(), values.end());
  };
  detail::blame(where, [&] {
    write_bert_folder(folder, state_->architecture, state_->tokenizer.tokens(), values_of);
  });
}

}  // namespace troupe::api
