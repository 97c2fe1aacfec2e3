#pragma once

// A text as an encoder of BERT's family takes it: its pieces between [CLS] and [SEP].

#include <memory>
#include <optional>
#include <span>

#include "core/data/encode/wordpiece.h"

namespace troupe::data {

/// [CLS], two [SEP]s and a piece of each text of a pair.
inline constexpr Index kShortestEncoderInput = 5;

struct TextLimit {
  Index max_length = 0;  ///< Special tokens included.
  /// A longer text is not cut, but becomes windows that overlap by a quarter. They lie one after
  /// another, each with its special tokens, and all but the last have exactly `max_length` ids.
  bool has_windows = false;
};

struct EncodedText {
  std::vector<Index> ids;
  std::vector<Index> types;  ///< Of a pair: for each id, 0 in the first text and 1 in the second.
  /// With windows: for each word, the place in `ids` of its first piece, in the window where that
  /// is farthest from an edge. A word that has no pieces has the place of the first [CLS].
  std::vector<Index> word_starts;
  bool is_long = false;  ///< It is over the limit.
};

EncodedText encode_text(const WordPiece& tokenizer, std::span<const std::string_view> words,
                        TextLimit limit);

/// A pair that is too long loses pieces from the end of its longer text.
EncodedText encode_pair(const WordPiece& tokenizer, std::span<const std::string_view> first,
                        std::span<const std::string_view> second, Index max_length);

/// What makes a field a part of such a text.
struct EncoderField {
  enum class Part : std::uint8_t { kIds, kTypes, kWordStarts };

  /// The name of the field that holds a part, given that of the ids.
  static std::string name_of(const std::string& ids, Part part) {
    if (part == Part::kIds) return ids;
    return ids + (part == Part::kTypes ? ".types" : ".starts");
  }

  TextLimit limit;
  WordPiece::Options options;
  std::optional<int> second_column;  ///< Of a pair.
  Part part = Part::kIds;
  int ids_field = 0;  ///< The number of the field that holds the ids.
  std::shared_ptr<const WordPiece> tokenizer;
};

}  // namespace troupe::data
