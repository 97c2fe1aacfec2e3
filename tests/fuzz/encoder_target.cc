// A pretrained encoder's folder, and a text for its tokenizer.

#include <array>

#include "core/data/io/words.h"
#include "core/model/bert_folder.h"
#include "tests/fuzz/targets.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

constexpr std::array kEncoderFiles{"config.json", "vocab.txt", "model.safetensors"};

void check_windows(const data::WordPiece& tokenizer, std::string_view line) {
  const data::TokenViews words = data::find_words(line, [](std::string_view) { return false; });
  const data::TextLimit limit{data::kShortestEncoderInput + std::ssize(line) % 9, true};
  const data::EncodedText text = data::encode_text(tokenizer, words, limit);
  for (std::size_t word = 0; word < words.size(); ++word) {
    std::vector<Index> own;
    tokenizer.split(words[word], own);
    const Index first = text.ids.at(text.word_starts.at(word));
    if (!own.empty() && first != own.front()) throw Error("a word starts at another's piece");
  }
  if (std::ssize(data::encode_pair(tokenizer, words, words, limit.max_length).ids) >
      limit.max_length) {
    throw Error("a pair is over its limit");
  }
}

bool feed_encoder(std::string_view input) {
  static const TempFolder folder;
  const std::string_view line = take_file(input);
  for (const char* name : kEncoderFiles) folder.write(name, take_file(input));
  return is_taken([&] {
    const BertFolder encoder(folder / "");
    if (data::is_valid_utf8(line)) check_windows(encoder.tokenizer(), line);
    for (const BertTensor& tensor : tensors_of(encoder.architecture())) {
      std::vector<double> row(tensor.shape.back());
      encoder.read(tensor, 0, row);
    }
  });
}

std::vector<std::string> encoder_seeds() {
  std::string seed = "(Good) \u00C7aler's \u4E2D\u200B [MASK] @bad, a b c d";
  for (const char* name : kEncoderFiles) {
    seed += std::string(kBetween) + read_file(Path(TROUPE_FIXTURES) / "encoders/tiny-bert" / name);
  }
  return {seed};
}

}  // namespace

FuzzTarget encoder_target() { return {feed_encoder, encoder_seeds}; }

}  // namespace troupe::test
