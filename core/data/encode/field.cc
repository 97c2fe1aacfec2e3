#include "core/data/encode/field.h"

#include <fmt/ranges.h>

namespace troupe::data {

std::vector<std::string> Field::levels() const {
  if (is_part(EncoderField::Part::kWordStarts)) return {column_level};
  if (encoder) return {fmt::format("pieces of input {}", encoder->ids_field + 1)};
  std::vector<std::string> levels;
  // A field's options change only the innermost level of its column.
  const std::string& entries = inner_level.empty() ? column_level : inner_level;
  if (!inner_level.empty()) levels.push_back(column_level);
  if ((is_generated && !is_endless) || units != Units::kWords) {
    levels.push_back(fmt::format("tokens of {}", name));
  } else if (ngrams > 1) {
    levels.push_back(fmt::format("n-grams of {}", name));
  } else if (split_punctuation) {
    levels.push_back(fmt::format("split {} of column {}", entries, column + 1));
  } else if (!entries.empty()) {
    levels.push_back(entries);
  }
  if (nests_under_words()) levels.push_back(fmt::format("pieces of {}", name));
  return levels;
}

Index Field::id_count(const Vocabulary& known) const {
  if (quantiles > 0) return quantiles;
  if (content != Content::kTokens) return content == Content::kTruths ? 2 : size;
  return known.size() + (hash_words || ngrams > 1 || shortest_piece > 0 ? buckets : 0);
}

Tokens Field::words(const Example& example) const {
  Tokens all;
  for (const std::string& token : example.columns[column]) {
    std::string word = lowercase ? data::lowercase(token) : token;
    if (split_punctuation) {
      data::split_punctuation(word, all);
    } else {
      all.push_back(std::move(word));
    }
  }
  return all;
}

Tokens Field::decode(std::span<const Index> ids, const Vocabulary& known) const {
  Tokens tokens;
  for (const Index id : ids) {
    const std::string& token = known.tokens()[id];
    tokens.push_back(token.substr(id != kEndId && escapes_end && looks_like_end(token) ? 1 : 0));
  }
  if (units == Units::kWords) return tokens;
  return units == Units::kSubwords ? subwords->join(tokens)
                                   : split_words(fmt::format("{}", fmt::join(tokens, "")));
}

}  // namespace troupe::data
