#include "core/data/encode/encoding.h"

#include <algorithm>

namespace troupe::data {
namespace {

std::vector<std::string_view> reserved_tokens(std::span<const Field> fields, const Field& field) {
  const auto generates = [&](const Field& other) {
    return other.is_generated && other.vocabulary == field.vocabulary;
  };
  if (std::ranges::any_of(fields, generates)) return {kUnknownToken, kEndToken};
  if (field.is_target || !field.has_vocabulary()) return {};
  return {kUnknownToken};
}

Vocabulary extend(const Vocabulary& old, const Vocabulary& fresh, const Vocabulary& counted) {
  Vocabulary both;
  for (const Vocabulary* part : {&old, &fresh}) {
    for (const std::string& token : part->tokens()) {
      const std::optional<Index> id = counted.find(token);
      if (!both.find(token)) both.add(token, id ? counted.count(*id) : 0);
    }
  }
  return both;
}

}  // namespace

std::optional<int> Encoding::find(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? std::nullopt : std::optional<int>(found - fields.begin());
}

int Encoding::index_of(std::string_view name) const {
  if (const std::optional<int> index = find(name)) return *index;
  throw Error("there is no field '{}'", name);
}

void Encoding::set_subwords(const std::string& name, std::string model) {
  const auto subwords = std::make_shared<const Subwords>(std::move(model));
  for (Field& field : fields) {
    if (field.vocabulary == name && field.units == Units::kSubwords) field.subwords = subwords;
  }
}

void Encoding::make_word_pieces() {
  std::map<std::string, std::shared_ptr<const WordPiece>> by_vocabulary;
  for (Field& field : fields) {
    if (!field.encoder) continue;
    const std::string& name = fields[field.encoder->ids_field].vocabulary;
    if (!vocabularies.contains(name)) {
      throw InputError("the encoder that reads '{}' needs a folder to come `from`", field.name);
    }
    std::shared_ptr<const WordPiece>& tokenizer = by_vocabulary[name];
    if (!tokenizer) {
      tokenizer =
          std::make_shared<WordPiece>(vocabularies.at(name).tokens(), field.encoder->options);
    }
    field.encoder->tokenizer = tokenizer;
  }
}

Vocabulary make_vocabulary(std::span<const Field> fields, const Field& field,
                           const Vocabulary& counted, const GivenTokens& given) {
  const std::vector<std::string_view> reserved = reserved_tokens(fields, field);
  Vocabulary vocabulary = counted.pruned(reserved, field.min_count, field.max_size);
  if (const auto old = given.inherited.find(field.vocabulary); old != given.inherited.end()) {
    vocabulary = extend(old->second, vocabulary, counted);
    for (Index id = 0; const std::string_view token : reserved) {
      if (vocabulary.find(token) == id++) continue;
      throw InputError("the inherited vocabulary '{}' has no place for the token {}",
                       field.vocabulary, token);
    }
  }
  if (const auto more = given.added.find(field.vocabulary); more != given.added.end()) {
    vocabulary = extend(vocabulary, more->second, counted);
  }
  return vocabulary;
}

}  // namespace troupe::data
