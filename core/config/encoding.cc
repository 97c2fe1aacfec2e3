#include "core/config/encoding.h"

#include <algorithm>

#include "core/base/suggest.h"
#include "core/config/formats.h"
#include "core/config/schema.h"
#include "core/config/sources.h"

namespace troupe::config {
namespace {

static_assert(Field::SUBWORDS == static_cast<int>(data::Units::kSubwords));

void check_content(const Field& options, const data::Field& field) {
  using enum data::Content;
  if (options.raw() && !field.is_endless && (field.content != kKeys || field.is_target)) {
    throw InputError(
        "only a field that an embedding reads can be raw, and no target but a history's items");
  }
  if ((options.has_missing() || options.log()) && field.content != kNumbers) {
    throw InputError("`missing` and `log` are for a field of numbers");
  }
  const bool respells =
      field.lowercase || field.split_punctuation || field.units != data::Units::kWords;
  if (field.has_catalog && respells) {
    throw InputError(
        "raw items and those of an item_tower are keys, so they cannot be lower-cased or split");
  }
  if (field.content == kTokens) return;
  if (field.characters || field.ngrams > 1 || field.shortest_piece > 0 || field.hash_words ||
      field.dropout > 0 || field.rare_dropout > 0 || field.min_count > 1 ||
      options.has_max_size() || options.has_vocabulary() || field.units != data::Units::kWords ||
      (field.split_punctuation && field.content != kKeys)) {
    throw InputError(
        "a field of raw keys or of numbers has no vocabulary, units, n-grams, hashing, `dropout` "
        "or `rare_dropout`");
  }
}

void check_numbers(const Field& options, const FieldUse& use, const data::Field& field) {
  if (options.has_quantiles() && (!use.may_be_raw || options.raw() || use.is_target)) {
    throw InputError("`quantiles` makes ids, so only an embedding can read the field");
  }
  if (field.standardize &&
      (field.content != data::Content::kNumbers || use.may_be_raw || use.is_target)) {
    throw InputError("`standardize` is for an input that `numbers` reads");
  }
  if (field.impute && (!field.standardize || field.missing)) {
    throw InputError("`impute` needs `standardize`, and takes the place of `missing`");
  }
  if (field.width > 1 && use.may_be_raw) {
    throw InputError("a vector has no ids to look up; read it with `numbers`");
  }
}

void check_levels(const data::Field& field) {
  const std::vector<std::string> levels = field.levels();
  if (levels.size() > 2) {
    throw InputError("a list of lists cannot be spelt out; set `units: characters` instead");
  }
  if (field.is_delayed && levels.front() != field.column_level) {
    throw InputError("an event's id cannot be split; data.column_types can make it a text");
  }
}

void check_options(const Field& options, const data::Field& field, const FieldUse& use) {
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
    throw InputError(
        "with hash_words there is no unknown token for `dropout` or `rare_dropout` to drop to");
  }
  if (options.has_subword_model() && field.units != data::Units::kSubwords) {
    throw InputError("a subword_model needs `units: subwords`");
  }
  if (!field.is_target) return;
  if (field.characters || field.ngrams > 1 || !lengths.empty() || field.hash_words) {
    throw InputError(
        "a target cannot be hashed or nested; to generate characters, set `units: characters`");
  }
  const bool is_split = field.split_punctuation || field.units != data::Units::kWords;
  if (!field.is_generated && ((is_split && !use.is_spelt) || has_dropout)) {
    throw InputError("a target's labels cannot be split or dropped");
  }
}

/// `field` comes after `other`, so it is the target if only one of them is.
void check_pair(const data::Field& other, const data::Field& field) {
  const bool shares_vocabulary = other.vocabulary == field.vocabulary;
  const bool is_read_otherwise = other.name == field.name &&
                                 (!shares_vocabulary || other.key_prefix != field.key_prefix) &&
                                 !other.encoder && !field.encoder;
  if (is_read_otherwise ||
      (shares_vocabulary && (other.content != field.content || other.size != field.size))) {
    throw InputError("two layers read '{}' in different ways; make a field for each, with `column`",
                     field.name);
  }
  if (shares_vocabulary && (other.units != field.units || other.hash_words != field.hash_words)) {
    throw InputError("'{}' and '{}' share a vocabulary, so they need the same units and hashing",
                     other.name, field.name);
  }
  if (other.is_generated && other.name != field.name) {
    throw InputError("a model that generates '{}' can have no other target", other.name);
  }
  // Weights, and the keys of a metric's groups, are no answers.
  if (other.is_target || !field.is_target || field.is_weight) return;
  if (field.content == data::Content::kKeys) return;
  if (other.column == field.column ||
      (other.encoder && other.encoder->second_column == field.column)) {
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

void check_encoder_input(const Field& options, const data::Column& column) {
  if (!column.inner_level.empty() || column.width > 1 || column.is_delayed) {
    throw InputError("a pretrained encoder reads one text for each example, unlike '{}'",
                     column.name);
  }
  for (const FieldDescriptor* key : visible_fields(options)) {
    if (key->name() == "column" || is_default(options, key)) continue;
    throw InputError("a pretrained encoder has its own tokenizer, so `{}` does not apply",
                     key->name());
  }
}

/// The first field of a vocabulary builds it.
void check_limits(const data::Field& first, const data::Field& field) {
  const data::Field plain;
  for (const auto limit : {&data::Field::min_count, &data::Field::max_size}) {
    if (field.*limit == plain.*limit || field.*limit == first.*limit) continue;
    throw InputError(
        "'{}' builds the vocabulary that this shares, so give min_count and max_size there",
        first.name);
  }
}

/// A config for aligned files reads a lexicon as pairs of letters and phonemes.
std::pair<std::string, Field::Units> column_and_units(Data::Format format,
                                                      const std::string& column,
                                                      Field::Units units) {
  if (format == Data::LEXICON && column == "source") return {"word", Field::CHARACTERS};
  if (format == Data::LEXICON && column == "target") return {"phonemes", Field::WORDS};
  return {column, units};
}

/// Adds fields to an encoding as the layers ask for them.
class FieldCollector {
 public:
  FieldCollector(const Document& document, data::Encoding& encoding)
      : document_(document), encoding_(encoding), columns_(encoding.format->columns()) {}

  void add(const FieldUse& use) {
    const std::string& name = use.field;
    const Field& options = field_options(document_.config, name);
    const std::string own_key = options.has_key() ? "data.fields." + name : use.key;
    const data::Field field =
        document_.locations.blame(own_key, [&] { return make_field(use, options); });

    for (const data::Field& other : encoding_.fields) {
      document_.locations.blame(use.key, [&] { check_pair(other, field); });
    }
    if (const std::optional<int> known = encoding_.find(name)) {
      if (field.encoder || encoding_.fields[*known].encoder) {
        document_.locations.fail(
            use.key, "an encoder needs '{}' for itself; make a field for each layer, with `column`",
            name);
      }
      if (use.is_weight) encoding_.fields[*known].is_weight = true;
      return;
    }
    const auto first =
        std::ranges::find(encoding_.fields, field.vocabulary, &data::Field::vocabulary);
    if (first != encoding_.fields.end()) {
      document_.locations.blame(own_key, [&] { check_limits(*first, field); });
    }
    encoding_.fields.push_back(field);
    add_encoder_parts(field);
  }

  /// The items that are scored together with a history's last, if the format has any.
  void add_later_items() {
    const auto column =
        std::ranges::find(columns_, data::Subject::kLaterItems, &data::Column::subject);
    const auto items = std::ranges::find_if(encoding_.fields, &data::Field::is_endless);
    if (column == columns_.end() || items == encoding_.fields.end()) return;
    encoding_.fields.push_back({.name = column->name,
                                .column = static_cast<int>(column - columns_.begin()),
                                .column_level = column->level,
                                .vocabulary = items->vocabulary,
                                .is_target = true,
                                .subject = column->subject,
                                .lowercase = items->lowercase});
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
  void add_encoder_parts(data::Field ids) {
    using enum data::EncoderField::Part;
    if (!ids.encoder) return;
    data::EncoderField& input = *ids.encoder;
    encoding_.format->keep_verbatim(ids.column);
    if (input.second_column) encoding_.format->keep_verbatim(*input.second_column);
    if (!input.second_column && (!input.limit.has_windows || ids.column_level.empty())) return;
    input.part = input.second_column ? kTypes : kWordStarts;
    ids.name = ids.vocabulary = data::EncoderField::name_of(ids.name, input.part);
    ids.content = data::Content::kIndices;
    ids.size = input.second_column ? 2 : std::numeric_limits<std::int32_t>::max();
    encoding_.fields.push_back(std::move(ids));
  }

  void give_to_encoder(const FieldUse& use, const Field& options, data::Field& field) const {
    if (!use.encoder) return;
    check_encoder_input(options, columns_[field.column]);
    field.vocabulary = use.vocabulary;
    data::EncoderField& input = field.encoder.emplace(*use.encoder);
    input.ids_field = static_cast<int>(encoding_.fields.size());
    if (use.pair.empty()) return;
    input.second_column = column_named(use.pair, /*may_be_field=*/false);
    check_encoder_input({}, columns_[*input.second_column]);
  }

  [[nodiscard]] bool is_used(const std::string& name) const {
    return encoding_.find(name).has_value();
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

  [[nodiscard]] data::Field make_field(const FieldUse& use, const Field& options) const {
    const std::string& name = use.field;
    const Data::Format format = document_.config.data().format();
    const auto [column_name, units] =
        column_and_units(format, column_of_use(document_.config, use), options.units());
    const int column = column_named(column_name, !options.has_key() && use.column.empty());
    const auto& lengths = options.character_ngrams();
    data::Field field{
        .name = name,
        .column = column,
        .column_level = columns_[column].level,
        .inner_level = columns_[column].inner_level,
        .vocabulary = options.has_vocabulary() ? options.vocabulary() : name,
        .is_target = use.is_target,
        .is_generated = use.is_generated,
        .is_endless = use.is_generated && (format == Data::HISTORIES || format == Data::EVENTS),
        .is_weight = use.is_weight,
        .content = use.content,
        .size = use.size,
        .width = columns_[column].width,
        .lowercase = options.lowercase(),
        .split_punctuation = options.split_punctuation(),
        .units = static_cast<data::Units>(units),
        .subword_count = options.subwords(),
        .characters = options.characters(),
        .min_count = options.min_count(),
        .hash_words = options.hash_words(),
        .ngrams = options.ngrams(),
        .shortest_piece = lengths.empty() ? 0 : lengths[0],
        .longest_piece = lengths.empty() ? 0 : lengths[lengths.size() - 1],
        .buckets = options.buckets(),
        .dropout = options.dropout(),
        .rare_dropout = options.rare_dropout(),
        .log = options.log(),
        .standardize = options.standardize(),
        .impute = options.impute(),
        .quantiles = options.quantiles()};
    field.is_delayed = columns_[column].is_delayed && !use.is_generated;
    field.subject = columns_[column].subject;
    if (field.is_endless) {
      const auto has_tower = [](const Layer& layer) { return layer.softmax().has_item_tower(); };
      field.is_keyed = options.raw();
      field.has_catalog =
          field.is_keyed || std::ranges::any_of(document_.config.model(), has_tower);
      field.skips_unknown = document_.config.data().skip_unknown_items();
    }
    if (use.shares_rows && use.content == data::Content::kTokens) field.vocabulary = use.vocabulary;
    if (use.is_grouped && !use.shares_rows && use.content == data::Content::kKeys) {
      field.key_prefix = name + "=";
    }
    if (options.has_missing()) field.missing = options.missing();
    if (options.has_max_size()) field.max_size = options.max_size();
    if (use.is_target && columns_[column].is_absent) {
      throw InputError("'{}' is a target, but the files have too few columns to hold it", name);
    }
    give_to_encoder(use, options, field);
    check_numbers(options, use, field);
    check_content(options, field);
    check_levels(field);
    check_options(options, field, use);
    if (field.is_endless && (column != std::ssize(columns_) - 1 ||
                             field.units != data::Units::kWords || field.split_punctuation)) {
      throw InputError(
          "a model of histories generates their `items`, whole; an event's other columns need no "
          "`previous`");
    }
    return field;
  }

  const Document& document_;
  data::Encoding& encoding_;
  std::vector<data::Column> columns_;
};

void forget_dropout(Field& options) {
  options.clear_dropout();
  options.clear_rare_dropout();
}

/// All of `data` counts but what is known not to shape the ids, so that a new key cannot be missed.
std::string settings_of(Config config, std::span<const FieldUse> uses) {
  std::string settings =
      fmt::format("{}{}", config.data().dev().held_out(), config.data().dev().from());
  for (const FieldUse& use : uses) {
    settings += fmt::format(" {} {} {} {} {}", use.field, static_cast<int>(use.content),
                            use.is_target, use.is_generated, use.size);
    if (use.is_weight) settings += " weight";
    if (use.is_grouped) {
      Field options = field_options(config, use.field);
      forget_dropout(options);
      settings += fmt::format(" grouped {} {}", use.vocabulary, options.SerializeAsString());
    }
    if (!use.encoder) continue;
    const auto [lowercase, strips, splits] = use.encoder->options;
    settings += fmt::format(" {} {} {} {} {} {}", use.pair, use.encoder->limit.max_length,
                            use.encoder->limit.has_windows, lowercase, strips, splits);
  }
  if (config.data().as_released()) settings += " as released";
  forget_sources(config);
  std::ranges::for_each(*config.mutable_data()->mutable_fields(), forget_dropout);
  return settings + config.data().SerializeAsString();
}

}  // namespace

data::Encoding make_encoding(const Document& document) {
  const std::vector<FieldUse> uses = field_uses(document.config);
  data::Encoding encoding{.format = make_format(document, uses),
                          .settings = settings_of(document.config, uses)};
  FieldCollector collector(document, encoding);
  for (const FieldUse& use : uses) collector.add(use);
  collector.check_all_used();
  collector.add_later_items();
  if (std::ranges::any_of(encoding.fields, &data::Field::has_catalog)) {
    encoding.settings += " catalog";
  }
  for (const data::Field& output : encoding.fields) {
    if (!output.is_generated || document.config.data().as_released()) continue;
    for (data::Field& field : encoding.fields) {
      field.escapes_end = field.vocabulary == output.vocabulary;
    }
  }
  check_format(document, std::ranges::any_of(uses, &FieldUse::is_generated));
  return encoding;
}

}  // namespace troupe::config
