#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/base/dtype.h"
#include "core/data/io/text.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace troupe::data {

/// A SentencePiece model, which cuts words into pieces and marks the first piece of each.
class Subwords {
 public:
  /// The parts of a line that `learn` can take. A line of ordinary length is its only one.
  static TokenViews stretches_of(std::string_view line);

  /// Learns about `size` pieces, and at least every character, by byte-pair encoding, which gives
  /// the same model on every rank.
  static std::string learn(std::span<const std::string> lines, Index size);

  /// From the bytes of a .model file. Throws InputError if they are not one.
  explicit Subwords(std::string model);
  Subwords(Subwords&&) = delete;
  ~Subwords();

  [[nodiscard]] const std::string& model() const { return model_; }

  /// A long line is cut a stretch at a time, since SentencePiece takes much memory for each byte.
  [[nodiscard]] Tokens split(std::string_view line) const;
  /// The words that some pieces spell.
  [[nodiscard]] Tokens join(const Tokens& pieces) const;

 private:
  std::string model_;
  std::unique_ptr<sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace troupe::data
