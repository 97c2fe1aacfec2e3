#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/file.h"

namespace troupe::data {

/// The tokenizer of BERT and its family. It cleans a text, splits it at spaces and punctuation, and
/// spells each word with the longest tokens that fit. Several threads may use one.
class WordPiece {
 public:
  struct Options {
    bool lowercase = true;
    bool strip_accents = true;
    bool split_chinese = true;  ///< Each Chinese character is a word.
  };

  /// From a model's folder in Hugging Face's layout: its tokenizer.json, or else its vocab.txt.
  /// Throws InputError, which names the file, if that is damaged or another kind of tokenizer.
  static WordPiece from_folder(const Path& folder);

  /// The tokens are in order of id. Throws InputError if they lack [UNK], [CLS] or [SEP].
  WordPiece(std::vector<std::string> tokens, Options options);
  WordPiece(WordPiece&&) = default;  // The maps view the tokens, so it cannot be copied.

  /// Appends the ids for valid UTF-8, without [CLS] and [SEP] around them. A special token that
  /// stands in the text, such as [MASK], is one piece.
  void split(std::string_view text, std::vector<Index>& ids) const;

  [[nodiscard]] const std::vector<std::string>& tokens() const { return tokens_; }
  [[nodiscard]] const Options& options() const { return options_; }

  [[nodiscard]] Index unknown_id() const { return unknown_id_; }
  [[nodiscard]] Index cls_id() const { return starts_.at("[CLS]"); }
  [[nodiscard]] Index sep_id() const { return starts_.at("[SEP]"); }

 private:
  class Splitter;
  using Ids = std::unordered_map<std::string_view, Index>;

  std::vector<std::string> tokens_;
  Options options_;
  Ids starts_;
  Ids continuations_;  ///< Without their ##.
  Index unknown_id_ = 0;
  std::size_t longest_ = 0;  ///< Of the tokens, in bytes.
};

}  // namespace troupe::data
