#include "core/data/encode/field.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/parse.h"
#include "core/base/random.h"

namespace troupe::data {
namespace {

Tokens tokens_of(const Field& field, const Example& example) {
  Tokens words = field.words(example);
  if (field.units == Units::kWords) return words;
  const std::string line = fmt::format("{}", fmt::join(words, " "));
  if (field.units == Units::kSubwords) return field.subwords->split(line);
  const std::vector<std::string_view> characters = split_characters(line);
  return {characters.begin(), characters.end()};
}

/// Turns the words of one example into ids. Saved models depend on these hashes.
class IdWriter {
 public:
  IdWriter(const Field& field, const Vocabulary& known, Vocabulary& unseen, std::vector<Index>& ids)
      : field_(field), known_(known), unseen_(unseen), ids_(ids) {}

  void add_token(std::string_view token) {
    if (field_.hash_words) return add_hashed(RandomKey().with(token));
    if (const std::optional<Index> id = known_.find(token)) return ids_.push_back(*id);
    ids_.push_back(field_.is_target && !field_.is_generated ? known_.size() + unseen_.add(token)
                                                            : kUnknownId);
  }

  /// The n-grams of the word's characters, with a mark at each end of the word.
  void add_pieces(std::string_view word) {
    const std::string marked = fmt::format("<{}>", word);
    const std::vector<std::string_view> characters = split_characters(marked);
    for (Index length = field_.shortest_piece;
         length <= std::min<Index>(field_.longest_piece, std::ssize(characters)); ++length) {
      for (Index first = 0; first + length <= std::ssize(characters); ++first) {
        const std::string_view piece(characters[first].begin(),
                                     characters[first + length - 1].end());
        add_hashed(RandomKey(1).with(piece));
      }
    }
  }

  void add_ngrams(const Tokens& words) {
    if (field_.ngrams == 1) return;
    for (Index first = 0; first < std::ssize(words); ++first) {
      RandomKey key = RandomKey().with(words[first]);
      for (Index last = first + 1; last < std::min(first + field_.ngrams, std::ssize(words));
           ++last) {
        key = key.with(words[last]);
        add_hashed(key);
      }
    }
  }

 private:
  void add_hashed(RandomKey key) {
    ids_.push_back(known_.size() + static_cast<Index>(key.below(field_.buckets)));
  }

  const Field& field_;
  const Vocabulary& known_;
  Vocabulary& unseen_;
  std::vector<Index>& ids_;
};

bool means_no_value(std::string_view token) {
  constexpr std::array<std::string_view, 6> kSpellings{"", "na", "n/a", "#n/a", "null", "none"};
  return std::ranges::count(kSpellings, lowercase(token)) > 0;
}

double number_of(const Field& field, const std::string& token) {
  constexpr std::string_view kMinusSign = "\u2212";
  std::optional<double> number =
      token.starts_with(kMinusSign)
          ? parse<double>(fmt::format("-{}", token.substr(kMinusSign.size())))
          : parse<double>(token);
  if (number ? std::isnan(*number) : means_no_value(token)) {
    if (!field.missing) {
      throw InputError("'{0}' has no value; data.fields.{0}.missing can give it one", field.name);
    }
    number = field.missing;
  }
  if (!number || !std::isfinite(*number)) {
    throw InputError(
        "'{}' should be a number, but is '{}'{}", field.name, token,
        token.find(',') == std::string::npos ? "" : "; write it with a decimal point and no comma");
  }
  if (field.is_weight && *number < 0) {
    throw InputError("'{}' is a weight, so it cannot be negative, but is '{}'", field.name, token);
  }
  return field.log ? std::copysign(std::log1p(std::abs(*number)), *number) : *number;
}

Index truth_of(const Field& field, const std::string& token) {
  const std::string word = lowercase(token);
  const std::optional<double> number = parse<double>(token);
  if (number == 1 || word == "true" || word == "yes") return 1;
  if (number == 0 || number == -1 || word == "false" || word == "no") return 0;
  throw InputError(
      "'{}' should be 1, true or yes, or 0, -1, false or no, but is '{}'; other classes need a "
      "softmax",
      field.name, token);
}

Index index_of(const Field& field, const std::string& token) {
  const Index index = parse<Index>(token).value_or(-1);
  if (index >= 0 && index < field.size) return index;
  throw InputError("'{}' should be a whole number from 0 to {}, but is '{}'", field.name,
                   field.size - 1, token);
}

/// For any content but tokens.
void encode_literally(const Field& field, const Tokens& tokens, Ragged& out) {
  for (const std::string& token : tokens) {
    Index& id = out.ids.emplace_back();
    if (field.content == Content::kKeys) out.keys.push_back(RawKey::of(token));
    if (field.content == Content::kNumbers) out.numbers.push_back(number_of(field, token));
    if (field.content == Content::kTruths) id = truth_of(field, token);
    if (field.content == Content::kIndices) id = index_of(field, token);
  }
  if (!out.offsets.empty()) out.offsets[0].push_back(std::ssize(out.ids));
  if (field.content != Content::kIndices) return;
  std::vector<Index> sorted(out.ids.end() - std::ssize(tokens), out.ids.end());
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw InputError("'{}' has {} twice", field.name, *twice);
  }
}

bool nests_under_words(const Field& field) { return field.characters || field.shortest_piece > 0; }

}  // namespace

std::vector<std::string> Field::levels() const {
  std::vector<std::string> levels;
  if (is_generated || units != Units::kWords) {
    levels.push_back(fmt::format("tokens of {}", name));
  } else if (ngrams > 1) {
    levels.push_back(fmt::format("n-grams of {}", name));
  } else if (split_punctuation) {
    levels.push_back(fmt::format("split {} of column {}", column_level, column + 1));
  } else if (!column_level.empty()) {
    levels.push_back(column_level);
  }
  if (nests_under_words(*this)) levels.push_back(fmt::format("pieces of {}", name));
  return levels;
}

Index Field::id_count(const Vocabulary& known) const {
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
  for (const Index id : ids) tokens.push_back(known.tokens()[id]);
  if (units == Units::kWords) return tokens;
  return units == Units::kSubwords ? subwords->join(tokens)
                                   : split_words(fmt::format("{}", fmt::join(tokens, "")));
}

void Field::count_tokens(const Example& example, Vocabulary& counts) const {
  if (is_generated) counts.add(kEndToken);
  if (!has_vocabulary()) return;
  for (const std::string& word : tokens_of(*this, example)) {
    if (characters) {
      for (const std::string_view character : split_characters(word)) counts.add(character);
    } else {
      counts.add(word);
    }
  }
}

void Field::encode(const Example& example, const Vocabulary& known, Vocabulary& unseen,
                   Ragged& out) const {
  const Tokens tokens = tokens_of(*this, example);
  if (is_target && content != Content::kNumbers && column_level.empty() &&
      std::ranges::count(tokens, "") > 0) {
    throw InputError("'{}' is a target, but has no value", name);
  }
  if (content != Content::kTokens) return encode_literally(*this, tokens, out);
  IdWriter writer(*this, known, unseen, out.ids);
  for (const std::string& word : tokens) {
    if (characters) {
      for (const std::string_view character : split_characters(word)) writer.add_token(character);
    } else {
      writer.add_token(word);
    }
    if (shortest_piece > 0) writer.add_pieces(word);
    if (nests_under_words(*this)) out.offsets.back().push_back(std::ssize(out.ids));
  }
  writer.add_ngrams(tokens);
  if (is_generated && !is_endless) out.ids.push_back(kEndId);

  if (out.offsets.size() == 2) {
    out.offsets[0].push_back(std::ssize(out.offsets[1]) - 1);
  } else if (out.offsets.size() == 1 && !nests_under_words(*this)) {
    out.offsets[0].push_back(std::ssize(out.ids));
  }
}

}  // namespace troupe::data
