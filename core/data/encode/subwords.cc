#include "core/data/encode/subwords.h"

#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace troupe::data {
namespace {

/// SentencePiece needs room for every character, its three control pieces and its mark for a space.
Index fewest_pieces(std::span<const std::string> lines) {
  std::unordered_set<std::string_view> characters;
  for (const std::string& line : lines) {
    for (const std::string_view character : split_characters(line)) characters.insert(character);
  }
  return std::ssize(characters) + 4;
}

class Lines final : public sentencepiece::SentenceIterator {
 public:
  explicit Lines(std::span<const std::string> lines) : rest_(lines) {}

  [[nodiscard]] bool done() const override { return rest_.empty(); }
  void Next() override { rest_ = rest_.subspan(1); }
  [[nodiscard]] const std::string& value() const override { return rest_.front(); }
  [[nodiscard]] sentencepiece::util::Status status() const override { return {}; }

 private:
  std::span<const std::string> rest_;
};

void check(const sentencepiece::util::Status& status, std::string_view what) {
  if (!status.ok()) throw InputError("{}; SentencePiece says: {}", what, status.error_message());
}

}  // namespace

std::string Subwords::learn(std::span<const std::string> lines, Index size) {
  // Every character is kept and nothing is normalised, so that pieces join to the very text.
  const std::unordered_map<std::string, std::string> options{
      {"model_type", "bpe"},
      {"vocab_size", std::to_string(std::max(size, fewest_pieces(lines)))},
      {"hard_vocab_limit", "false"},
      {"character_coverage", "1"},
      {"normalization_rule_name", "identity"},
      {"max_sentence_length", "1000000"},
      {"unk_surface", "<unk>"},
      {"num_threads", "1"},
      {"minloglevel", "2"}};
  Lines iterator(lines);
  std::string model;
  check(sentencepiece::SentencePieceTrainer::Train(options, &iterator, &model),
        fmt::format("cannot learn {} subwords", size));
  return model;
}

Subwords::Subwords(std::string model)
    : model_(std::move(model)),
      processor_(std::make_unique<sentencepiece::SentencePieceProcessor>()) {
  check(processor_->LoadFromSerializedProto(model_), "this is not a subword model");
}

Subwords::~Subwords() = default;

Tokens Subwords::split(const std::string& line) const {
  Tokens pieces;
  check(processor_->Encode(line, &pieces), "cannot cut a line into subwords");
  return pieces;
}

Tokens Subwords::join(const Tokens& pieces) const {
  std::string text;
  check(processor_->Decode(pieces, &text), "cannot join subwords");
  return split_words(text);
}

}  // namespace troupe::data
