#pragma once

// Pretrained vectors as text: on each line a word and its numbers. word2vec and fastText put a line
// with the count and the width above them, and GloVe does not.

#include <span>
#include <vector>

#include "core/data/encode/vocabulary.h"
#include "core/data/io/line_reader.h"

namespace troupe::data {

/// The vectors that a file has for the tokens of a vocabulary. A token takes the first that is
/// spelt as it is, or else the first that differs only in case.
class Vectors {
 public:
  /// Throws InputError for a malformed file, or one of another width.
  Vectors(const Path& file, const Vocabulary& vocabulary, Index width);

  /// Empty for an id that has none.
  [[nodiscard]] std::span<const float> of(Index id) const;
  [[nodiscard]] Index count_in_other_case() const;
  /// A hash of those that were taken.
  [[nodiscard]] std::uint64_t digest() const;
  [[nodiscard]] const Warnings& warnings() const { return warnings_; }

 private:
  enum class Match : std::uint8_t { kNone, kOtherCase, kExact };

  Index width_;
  std::vector<Match> matches_;  ///< By id.
  std::vector<float> values_;
  Warnings warnings_;
};

/// The words of a file's first `count` vectors.
Tokens first_words(const Path& file, Index count, Index width);

}  // namespace troupe::data
