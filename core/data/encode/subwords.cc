#include "core/data/encode/subwords.h"

#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/base/activity.h"
#include "core/base/error.h"

namespace troupe::data {
namespace {

constexpr std::size_t kLongestSentenceBytes = 1000000;
// The learner packs places in a word, counting its mark, into 16 signed bits, and crashes beyond.
constexpr std::size_t kLongestWordCharacters = 32767;
constexpr std::string_view kSpaceMark = "\u2581";

/// Where to cut a text, so that neither it nor a word of it is too long. That is a space if one is
/// within reach.
std::size_t end_of_stretch(std::string_view text, std::size_t longest_word) {
  if (text.size() <= std::min(longest_word, kLongestSentenceBytes)) return text.size();
  std::size_t last_space = 0;
  std::size_t last_character = 0;
  std::size_t characters = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if ((text[at] & 0xC0) != 0x80) {
      last_character = at;
      characters = text[at] == ' ' ? 0 : characters + 1;
      if (text[at] == ' ') last_space = at;
    }
    if (characters > longest_word) return at;
    if (at == kLongestSentenceBytes) return last_space > 0 ? last_space : last_character;
  }
  return text.size();
}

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

TokenViews Subwords::stretches_of(std::string_view line) {
  TokenViews stretches;
  do {
    stretches.push_back(line.substr(0, end_of_stretch(line, kLongestWordCharacters)));
    line.remove_prefix(stretches.back().size());
  } while (!line.empty());
  return stretches;
}

std::string Subwords::learn(std::span<const std::string> lines, Index size) {
  // Every character is kept and nothing is normalised, so that pieces join to the very text.
  const std::unordered_map<std::string, std::string> options{
      {"model_type", "bpe"},
      {"vocab_size", std::to_string(std::max(size, fewest_pieces(lines)))},
      {"hard_vocab_limit", "false"},
      {"character_coverage", "1"},
      {"normalization_rule_name", "identity"},
      {"max_sentence_length", std::to_string(kLongestSentenceBytes)},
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

Tokens Subwords::split(std::string_view line) const {
  const auto encode = [&](std::string_view text) {
    Tokens pieces;
    check(processor_->Encode({text.data(), text.size()}, &pieces),
          "cannot cut a line into subwords");
    return pieces;
  };
  if (line.size() <= kLongestSentenceBytes) return encode(line);
  Tokens all;
  while (!line.empty()) {
    note_progress();
    const std::string_view stretch = line.substr(0, end_of_stretch(line, kLongestSentenceBytes));
    line.remove_prefix(stretch.size());
    Tokens pieces = encode(stretch);
    // SentencePiece marks the start of any text as that of a word.
    if (!all.empty() && stretch.front() != ' ' && !pieces.empty() &&
        pieces[0].starts_with(kSpaceMark)) {
      if (pieces[0].erase(0, kSpaceMark.size()).empty()) pieces.erase(pieces.begin());
    }
    check_room_for_tokens(2 * (all.size() + pieces.size()));
    std::ranges::move(pieces, std::back_inserter(all));
  }
  return all;
}

Tokens Subwords::join(const Tokens& pieces) const {
  std::string text;
  check(processor_->Decode(pieces, &text), "cannot join subwords");
  return split_words(text);
}

}  // namespace troupe::data
