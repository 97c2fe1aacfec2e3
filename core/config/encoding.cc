#include "core/config/encoding.h"

#include <algorithm>

#include "core/base/suggest.h"

namespace troupe::config {
namespace {

static_assert(Field::SUBWORDS == static_cast<int>(data::Units::kSubwords));

enum class Role : std::uint8_t { kInput, kLabels, kGenerated };

std::unique_ptr<data::Format> make_format(const Document& document) {
  const Data& options = document.config.data();
  if (options.format() != Data::CONLL && options.columns_size() > 0) {
    document.locations.fail("data.columns", "only the conll format has columns to name");
  }
  switch (options.format()) {
    case Data::FASTTEXT:
      return data::fasttext_format();
    case Data::CONLL:
      return document.locations.blame("data.columns", [&] {
        return data::conll_format(std::vector(options.columns().begin(), options.columns().end()),
                                  options.column_count());
      });
    case Data::CONLLU:
      return data::conllu_format();
    case Data::TEXT:
      return data::running_text_format();
    case Data::ALIGNED:
      return data::aligned_format();
    case Data::LEXICON:
      return data::lexicon_format();
    case Data::LABELLED_TEXT:
      break;
  }
  return data::labelled_text_format();
}

void check_format(const Document& document, bool generates) {
  const Data::Format format = document.config.data().format();
  if (generates != (format == Data::TEXT || format == Data::ALIGNED || format == Data::LEXICON)) {
    document.locations.fail("data.format",
                            "the formats text, aligned and lexicon are for models that generate, "
                            "and those alone: models with an embedding that has `previous: true`");
  }
  const Train& train = document.config.train();
  if (train.has_window() &&
      (format != Data::TEXT || train.has_batch_tokens() || train.sort_by_length())) {
    document.locations.fail("train.window",
                            "is for the text format, without batch_tokens or sort_by_length");
  }
}

void check_options(const Field& options, const data::Field& field) {
  const auto& lengths = options.character_ngrams();
  if (!lengths.empty() && (lengths.size() != 2 || lengths[0] > lengths[1])) {
    throw InputError("character_ngrams should be [shortest, longest]");
  }
  if ((field.characters ? 1 : 0) + (field.ngrams > 1 ? 1 : 0) + (lengths.empty() ? 0 : 1) > 1) {
    throw InputError(
        "characters, ngrams and character_ngrams exclude each other; make a field for each");
  }
  const bool has_dropout = field.dropout > 0 || field.rare_dropout > 0;
  if (field.hash_words && has_dropout) {
    throw InputError("with hash_words there is no unknown token to drop to");
  }
  if (options.has_subword_model() && field.units != data::Units::kSubwords) {
    throw InputError("a subword_model needs `units: subwords`");
  }
  if (!field.is_target) return;
  if (field.characters || field.ngrams > 1 || !lengths.empty() || field.hash_words) {
    throw InputError(
        "a target cannot be hashed or nested; to generate characters, set `units: characters`");
  }
  if (!field.is_generated &&
      (field.split_punctuation || field.units != data::Units::kWords || has_dropout)) {
    throw InputError("a target's labels cannot be split or dropped");
  }
}

/// `field` comes after `other`, so it is the target if only one of them is.
void check_pair(const data::Field& other, const data::Field& field) {
  const bool shares_vocabulary = other.vocabulary == field.vocabulary;
  if (shares_vocabulary && (other.units != field.units || other.hash_words != field.hash_words)) {
    throw InputError("'{}' and '{}' share a vocabulary, so they need the same units and hashing",
                     other.name, field.name);
  }
  if (other.is_generated && other.name != field.name) {
    throw InputError("a model that generates '{}' can have no other target", other.name);
  }
  if (other.is_target || !field.is_target) return;
  if (other.column == field.column) {
    throw InputError(
        "the input '{}' would show the model its target '{}'; to read the tokens before each, set "
        "`previous: true`",
        other.name, field.name);
  }
  if (shares_vocabulary && !field.is_generated) {
    throw InputError("the labels '{}' cannot share a vocabulary with the input '{}'", field.name,
                     other.name);
  }
}

/// Adds fields to an encoding as the layers ask for them.
class FieldCollector {
 public:
  FieldCollector(const Document& document, data::Encoding& encoding)
      : document_(document), encoding_(encoding), columns_(encoding.format->columns()) {}

  /// `key` is where the field was asked for.
  void use(const std::string& name, Role role, const std::string& key) {
    const auto& listed = document_.config.data().fields();
    const auto found = std::ranges::find(listed, name, &Field::key);
    const Field& options = found == listed.end() ? Field::default_instance() : *found;
    const std::string own_key = found == listed.end() ? key : "data.fields." + name;
    const data::Field field =
        document_.locations.blame(own_key, [&] { return make_field(name, options, role); });

    for (const data::Field& other : encoding_.fields) {
      document_.locations.blame(key, [&] { check_pair(other, field); });
    }
    if (!is_used(name)) encoding_.fields.push_back(field);
  }

  void check_all_used() const {
    std::vector<std::string> used;
    for (const data::Field& field : encoding_.fields) used.push_back(field.name);
    for (const Field& options : document_.config.data().fields()) {
      if (is_used(options.key())) continue;
      document_.locations.fail("data.fields." + options.key(), "no layer uses this field; {}",
                               suggest(options.key(), used));
    }
  }

 private:
  [[nodiscard]] bool is_used(const std::string& name) const {
    return std::ranges::find(encoding_.fields, name, &data::Field::name) != encoding_.fields.end();
  }

  [[nodiscard]] int column_named(const std::string& name, bool may_be_field) const {
    std::vector<std::string> names;
    for (const data::Column& column : columns_) {
      if (column.name == name) return static_cast<int>(names.size());
      names.push_back(column.name);
    }
    for (const Field& field : document_.config.data().fields()) {
      if (may_be_field) names.push_back(field.key());
    }
    throw InputError("the data has no {} '{}'; {}", may_be_field ? "field" : "column", name,
                     suggest(name, names));
  }

  [[nodiscard]] data::Field make_field(const std::string& name, const Field& options,
                                       Role role) const {
    const int column =
        column_named(options.has_column() ? options.column() : name, !options.has_key());
    const auto& lengths = options.character_ngrams();
    data::Field field{.name = name,
                      .column = column,
                      .column_level = columns_[column].level,
                      .vocabulary = options.has_vocabulary() ? options.vocabulary() : name,
                      .is_target = role != Role::kInput,
                      .is_generated = role == Role::kGenerated,
                      .lowercase = options.lowercase(),
                      .split_punctuation = options.split_punctuation(),
                      .units = static_cast<data::Units>(options.units()),
                      .subword_count = options.subwords(),
                      .characters = options.characters(),
                      .min_count = options.min_count(),
                      .hash_words = options.hash_words(),
                      .ngrams = options.ngrams(),
                      .shortest_piece = lengths.empty() ? 0 : lengths[0],
                      .longest_piece = lengths.empty() ? 0 : lengths[lengths.size() - 1],
                      .buckets = options.buckets(),
                      .dropout = options.dropout(),
                      .rare_dropout = options.rare_dropout()};
    if (options.has_max_size()) field.max_size = options.max_size();
    check_options(options, field);
    return field;
  }

  const Document& document_;
  data::Encoding& encoding_;
  std::vector<data::Column> columns_;
};

}  // namespace

data::Encoding make_encoding(const Document& document) {
  data::Encoding encoding{.format = make_format(document)};
  FieldCollector collector(document, encoding);
  const auto use_embeddings = [&](bool previous) {
    for (const Layer& layer : document.config.model()) {
      if (!layer.has_embedding() || layer.embedding().previous() != previous) continue;
      collector.use(layer.embedding().field(), previous ? Role::kGenerated : Role::kInput,
                    "model." + layer.key() + ".embedding.field");
    }
  };
  use_embeddings(/*previous=*/false);
  use_embeddings(/*previous=*/true);
  const bool generates = std::ranges::any_of(encoding.fields, &data::Field::is_generated);
  for (const Layer& layer : document.config.model()) {
    if (!layer.has_softmax()) continue;
    collector.use(layer.softmax().target(), generates ? Role::kGenerated : Role::kLabels,
                  "model." + layer.key() + ".softmax.target");
  }
  collector.check_all_used();
  check_format(document, generates);
  return encoding;
}

}  // namespace troupe::config
