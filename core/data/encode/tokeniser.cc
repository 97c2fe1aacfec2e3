#include "core/data/encode/tokeniser.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/base/parse.h"
#include "core/base/random.h"
#include "core/data/io/numbers.h"

namespace troupe::data {
namespace {

double checked_number(const Field& field, double number) {
  if (std::isnan(number)) {
    if (field.impute) return std::numeric_limits<double>::quiet_NaN();
    if (!field.missing) {
      throw InputError("'{0}' has no value; data.fields.{0}.missing can give it one", field.name);
    }
    number = *field.missing;
  }
  if (!std::isfinite(number)) {
    throw InputError("'{}' should be a number, but is '{}'", field.name, number);
  }
  if (field.is_weight && number < 0) {
    throw InputError("'{}' is a weight, so it cannot be negative, but is '{}'", field.name, number);
  }
  return field.log ? std::copysign(std::log1p(std::abs(number)), number) : number;
}

Index truth_of(const Field& field, std::string_view token) {
  const std::optional<double> number = parse<double>(token);
  if (number == 1) return 1;
  if (number == 0 || number == -1) return 0;
  const std::string word = lowercase(token);
  if (word == "true" || word == "yes") return 1;
  if (word == "false" || word == "no") return 0;
  throw InputError(
      "'{}' should be 1, true or yes, or 0, -1, false or no, but is '{}'; other classes need a "
      "softmax",
      field.name, token);
}

Index index_of(const Field& field, std::string_view token) {
  const Index index = parse<Index>(token).value_or(-1);
  if (index >= 0 && index < field.size) return index;
  throw InputError("'{}' should be a whole number from 0 to {}, but is '{}'", field.name,
                   field.size - 1, token);
}

/// Turns one column of a batch into the values of one field. Saved models depend on its hashes.
class FieldTokeniser {
 public:
  FieldTokeniser(const Field& field, const Cells& cells, Tokenised& out)
      : field_(field),
        cells_(cells),
        tokens_(out.tokens),
        out_(out.values),
        is_plain_(field.has_vocabulary() && !field.encoder && !field.lowercase &&
                  !field.split_punctuation && field.units == Units::kWords &&
                  !field.nests_under_words() && field.ngrams == 1 && !field.escapes_end),
        needs_value_(field.is_target && field.column_level.empty()) {}

  /// Takes all the records at once, if no record can be at fault. Returns whether it did.
  bool try_add_all(Index records) {
    if (!is_plain_ || needs_value_ || field_.is_generated || !field_.inner_level.empty() ||
        cells_.start(records) > field_.most_entries) {
      return false;
    }
    for (Index record = 1; out_.offsets.empty() && record <= records; ++record) {
      if (cells_.start(record) != record) return false;
    }
    const Index before = std::ssize(out_.ids);
    out_.ids.resize(before + cells_.start(records));
    tokens_.add_each(
        [&](std::size_t entry) { return cells_.text(static_cast<Index>(entry), digits_); },
        std::span(out_.ids).subspan(before));
    for (Index record = 1; !out_.offsets.empty() && record <= records; ++record) {
      out_.offsets.front().push_back(before + cells_.start(record));
    }
    return true;
  }

  void add_record(Index record, Index items, Index dropped) {
    const Index first = cells_.start(record);
    const Index end = end_without(cells_, record, items, dropped);
    const Index first_list = cells_.first_list(record);
    const Index end_list = std::max(cells_.first_list(record + 1) - dropped, first_list);
    if (field_.width > 1) check_vectors(end - first, first_list, end_list);

    if (field_.inner_level.empty()) {
      add_entries(first, end);
    } else {
      add_lists(first, end, first_list, end_list);
    }
    if (field_.is_generated && !field_.is_endless) out_.ids.push_back(Tokenised::kEnd);
    // A column of one word that is spelt out has only the level of its pieces.
    if (out_.offsets.size() > (field_.nests_under_words() ? 1U : 0U)) end_item(0);
  }

 private:
  void end_item(std::size_t level) {
    out_.offsets[level].push_back(level + 1 < out_.offsets.size()
                                      ? std::ssize(out_.offsets[level + 1]) - 1
                                      : std::ssize(out_.ids));
  }

  /// If the record has no inner lists, each entry is one.
  void add_lists(Index first, Index end, Index first_list, Index end_list) {
    for (Index list = first_list; list < end_list; ++list) {
      add_entries(cells_.start_of_list(list), cells_.start_of_list(list + 1));
      end_item(1);
    }
    for (Index entry = first; first_list == end_list && entry < end; entry += field_.width) {
      add_entries(entry, entry + field_.width);
      end_item(1);
    }
  }

  void check_vectors(Index count, Index first_list, Index end_list) const {
    const auto refuse = [&](Index found) {
      throw InputError("'{}' should have vectors of {} numbers, but has {}", field_.name,
                       field_.width, found);
    };
    for (Index list = first_list; list < end_list; ++list) {
      const Index size = cells_.start_of_list(list + 1) - cells_.start_of_list(list);
      if (size != field_.width) refuse(size);
    }
    if (out_.offsets.empty() ? count != field_.width : count % field_.width != 0) refuse(count);
  }

  void add_entries(Index first, Index end) {
    if (out_.offsets.empty() && end - first != field_.width) {
      throw InputError("'{}' should have one value, but has {}", field_.name, end - first);
    }
    if (field_.content == Content::kNumbers) return add_numbers(first, end);
    if (needs_value_ && (first == end || cells_.text(first, digits_).empty())) {
      throw InputError("'{}' is a target, but has no value", field_.name);
    }
    if (is_plain_) {
      for (Index entry = first; entry < end; ++entry) {
        out_.ids.push_back(tokens_.add(cells_.text(entry, digits_)));
      }
      return;
    }
    find_words(first, end);
    field_.content == Content::kTokens ? add_words() : add_literals();
  }

  void add_numbers(Index first, Index end) {
    const bool is_text = cells_.is_text();
    for (Index entry = first; entry < end; ++entry) {
      out_.numbers.push_back(
          checked_number(field_, is_text ? number_in_cell(cells_.text(entry, digits_), field_.name)
                                         : cells_.number(entry)));
    }
    for (Index entry = first; entry < end; entry += field_.width) out_.ids.push_back(0);
  }

  /// Lower-cased, split and cut into units, as the field asks.
  void find_words(Index first, Index end) {
    words_.clear();
    if (field_.lowercase || !cells_.is_text()) {
      respell(first, end);
    } else {
      for (Index entry = first; entry < end; ++entry) words_.push_back(cells_.text(entry, digits_));
    }
    if (field_.split_punctuation) {
      pieces_.clear();
      for (const std::string_view word : words_) split_punctuation(word, pieces_);
      std::swap(words_, pieces_);
    }
    if (field_.units == Units::kWords) return;
    line_.clear();
    fmt::format_to(std::back_inserter(line_), "{}", fmt::join(words_, " "));
    words_.clear();
    if (field_.units == Units::kCharacters) return split_characters(line_, words_);
    subwords_ = field_.subwords->split(line_);
    words_.assign(subwords_.begin(), subwords_.end());
  }

  /// For words that the batch does not hold as they are to be read.
  void respell(Index first, Index end) {
    spelling_.clear();
    ends_.clear();
    for (Index entry = first; entry < end; ++entry) {
      const std::string_view text = cells_.text(entry, digits_);
      if (field_.lowercase) {
        append_lowercase(text, spelling_);
      } else {
        spelling_ += text;
      }
      ends_.push_back(spelling_.size());
    }
    for (std::size_t start = 0; const std::size_t last : ends_) {
      words_.push_back(std::string_view(spelling_).substr(start, last - start));
      start = last;
    }
  }

  void add_literals() {
    for (const std::string_view word : words_) {
      Index& id = out_.ids.emplace_back();
      if (field_.content == Content::kKeys) {
        out_.keys.push_back(RawKey::of(
            field_.key_prefix.empty() ? word : marked_.assign(field_.key_prefix) += word));
      }
      if (field_.content == Content::kTruths) id = truth_of(field_, word);
      if (field_.content == Content::kIndices) id = index_of(field_, word);
    }
    if (field_.content != Content::kIndices) return;
    std::vector<Index> sorted(out_.ids.end() - std::ssize(words_), out_.ids.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      throw InputError("'{}' has {} twice", field_.name, *twice);
    }
  }

  void add_words() {
    for (const std::string_view word : words_) {
      if (field_.characters) {
        for (const std::string_view character : characters_of(word)) add_token(character);
      } else {
        add_token(word);
      }
      if (field_.shortest_piece > 0) add_pieces(word);
      if (field_.nests_under_words()) end_item(out_.offsets.size() - 1);
    }
    if (field_.ngrams > 1) add_ngrams();
  }

  const TokenViews& characters_of(std::string_view word) {
    pieces_.clear();
    split_characters(word, pieces_);
    return pieces_;
  }

  void add_token(std::string_view token) {
    if (field_.hash_words) return add_hashed(RandomKey().with(token));
    out_.ids.push_back(field_.escapes_end && looks_like_end(token)
                           ? tokens_.add(fmt::format("\\{}", token))
                           : tokens_.add(token));
  }

  /// The n-grams of the word's characters, with a mark at each end of the word.
  void add_pieces(std::string_view word) {
    const TokenViews& characters = characters_of(marked_.assign(1, '<').append(word) += '>');
    for (Index length = field_.shortest_piece;
         length <= std::min<Index>(field_.longest_piece, std::ssize(characters)); ++length) {
      for (Index first = 0; first + length <= std::ssize(characters); ++first) {
        const std::string_view piece(characters[first].begin(),
                                     characters[first + length - 1].end());
        add_hashed(RandomKey(1).with(piece));
      }
    }
  }

  void add_ngrams() {
    hashes_.resize(words_.size());
    std::ranges::transform(words_, hashes_.begin(), hash_text);
    for (Index first = 0; first < std::ssize(hashes_); ++first) {
      RandomKey key = RandomKey().with(hashes_[first]);
      for (Index last = first + 1; last < std::min(first + field_.ngrams, std::ssize(hashes_));
           ++last) {
        key = key.with(hashes_[last]);
        add_hashed(key);
      }
    }
  }

  void add_hashed(RandomKey key) {
    out_.ids.push_back(Tokenised::kFirstBucket - static_cast<Index>(key.below(field_.buckets)));
  }

  const Field& field_;
  const Cells& cells_;
  TokenTable& tokens_;
  Ragged& out_;
  bool is_plain_;  ///< Each entry is one token of the vocabulary.
  bool needs_value_;

  TokenViews words_;
  // Room for the work on one record.
  Cells::Digits digits_{};
  std::string spelling_;
  std::vector<std::size_t> ends_;
  TokenViews pieces_;
  std::string line_;
  std::string marked_;
  Tokens subwords_;
  std::vector<std::uint64_t> hashes_;
};

void check_within_positions(const Field& field, Index length) {
  if (length <= field.most_entries) return;
  throw InputError(
      "'{}' has {} tokens, but the model's learned positions take only {}; shorten it, or train "
      "with a larger max_length or with rotary positions",
      field.name, length, field.most_entries);
}

std::string note_on_long_text(const Field& field, const EncoderField& input) {
  const auto [max_length, has_windows] = input.limit;
  return format_message("{} '{}' has more than the {} pieces that the encoder takes, so it is {}",
                        input.second_column ? "the pair that starts with" : "the text", field.name,
                        max_length, has_windows ? "read in overlapping windows" : "cut");
}

void add_encoder_text(const Field& field, const EncoderField& input, const RecordBatch& batch,
                      Index record, Tokenised& out) {
  std::array<Cells::Digits, 2> digits{};  // Only a column of one value has numbers.
  const auto words_in = [&](int column, Cells::Digits& room) {
    const Cells& cells = batch.column(column);
    TokenViews words;
    for (Index at = cells.start(record); at < cells.start(record + 1); ++at) {
      words.push_back(cells.text(at, room));
    }
    return words;
  };
  const TokenViews words = words_in(field.column, digits[0]);
  const EncodedText text =
      input.second_column
          ? encode_pair(*input.tokenizer, words, words_in(*input.second_column, digits[1]),
                        input.limit.max_length)
          : encode_text(*input.tokenizer, words, input.limit);
  std::vector<Index>& ids = out.values.ids;
  if (field.is_auxiliary()) {
    std::ranges::copy(input.second_column ? text.types : text.word_starts, std::back_inserter(ids));
  } else {
    for (const Index id : text.ids) ids.push_back(out.tokens.add(input.tokenizer->tokens()[id]));
    if (text.is_long && out.long_texts) ++out.long_texts->count;
    if (text.is_long && !out.long_texts) {
      out.long_texts = batch.doubt_about(record, note_on_long_text(field, input));
    }
  }
  out.values.offsets.front().push_back(std::ssize(ids));
}

}  // namespace

void renumber(const Field& field, std::span<const Index> ids_of_tokens, Index vocabulary_size,
              std::vector<Index>& ids) {
  if (field.content != Content::kTokens) return;
  for (Index& id : ids) {
    if (id >= 0) {
      id = ids_of_tokens[id];
    } else {
      id = id == Tokenised::kEnd ? kEndId : vocabulary_size + Tokenised::kFirstBucket - id;
    }
  }
}

void tokenise(std::span<const Field> fields, const RecordBatch& batch, const Selection& selection,
              std::span<Tokenised> out) {
  // The work goes by column, so after a fault the other fields look for an earlier one.
  std::span<const Index> records = selection.records;
  std::optional<std::pair<Index, std::string>> fault;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    FieldTokeniser tokeniser(field, batch.column(field.column), out[index]);
    const bool is_shortened = std::ranges::count(selection.shortened_columns, field.column) > 0;
    const Index dropped = is_shortened ? selection.dropped_items : 0;
    if (dropped == 0 && std::ssize(records) == batch.size() &&
        tokeniser.try_add_all(batch.size())) {
      continue;
    }
    std::size_t done = 0;
    try {
      for (; done < records.size(); ++done) {
        const Index items =
            dropped > 0 ? count_items(batch.column(batch.column_count() - 1), records[done]) : 0;
        const Ragged& values = out[index].values;
        const Index sequences = values.offsets.empty() ? 0 : std::ssize(values.offsets.back()) - 1;
        field.encoder ? add_encoder_text(field, *field.encoder, batch, records[done], out[index])
                      : tokeniser.add_record(records[done], items, dropped);
        check_within_positions(field, values.longest(sequences));
      }
    } catch (const InputError& error) {
      fault = {records[done], error.what()};
      records = records.first(done);
    }
  }
  if (fault) batch.fail(fault->first, fault->second);
}

}  // namespace troupe::data
