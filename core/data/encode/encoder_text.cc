#include "core/data/encode/encoder_text.h"

#include <algorithm>

namespace troupe::data {
namespace {

std::vector<Index> word_pieces_of(const WordPiece& tokenizer,
                                  std::span<const std::string_view> words) {
  std::vector<Index> pieces;
  for (const std::string_view word : words) tokenizer.split(word, pieces);
  return pieces;
}

void append_closed(const WordPiece& tokenizer, std::span<const Index> pieces,
                   std::vector<Index>& ids) {
  ids.insert(ids.end(), pieces.begin(), pieces.end());
  ids.push_back(tokenizer.sep_id());
}

}  // namespace

EncodedText encode_text(const WordPiece& tokenizer, std::span<const std::string_view> words,
                        TextLimit limit) {
  const Index room = limit.max_length - 2;
  EncodedText text;
  std::vector<Index> pieces;
  for (const std::string_view word : words) {
    const Index start = std::ssize(pieces);
    tokenizer.split(word, pieces);
    // The place before the first piece is that of [CLS].
    if (limit.has_windows) text.word_starts.push_back(start == std::ssize(pieces) ? -1 : start);
    text.is_long = std::ssize(pieces) > room;
    if (text.is_long && !limit.has_windows) break;
  }

  const Index overlap = room / 4;
  const Index stride = room - overlap;
  const Index windows =
      text.is_long && limit.has_windows ? ceil_div(std::ssize(pieces) - overlap, stride) : 1;
  for (Index window = 0; window < windows; ++window) {
    const std::span<const Index> rest = std::span(pieces).subspan(window * stride);
    text.ids.push_back(tokenizer.cls_id());
    append_closed(tokenizer, rest.first(std::min(room, std::ssize(rest))), text.ids);
  }
  for (Index& start : text.word_starts) {
    const Index window = std::clamp<Index>((start - overlap / 2) / stride, 0, windows - 1);
    start += window * (limit.max_length - stride) + 1;
  }
  return text;
}

EncodedText encode_pair(const WordPiece& tokenizer, std::span<const std::string_view> first,
                        std::span<const std::string_view> second, Index max_length) {
  std::vector<Index> one = word_pieces_of(tokenizer, first);
  std::vector<Index> other = word_pieces_of(tokenizer, second);
  const auto room = static_cast<std::size_t>(max_length - 3);
  EncodedText text{.ids = {tokenizer.cls_id()}, .is_long = one.size() + other.size() > room};
  if (text.is_long) {
    const bool is_first_longer = one.size() > other.size();
    std::vector<Index>& shorter = is_first_longer ? other : one;
    shorter.resize(std::min(shorter.size(), room / 2));
    (is_first_longer ? one : other).resize(room - shorter.size());
  }
  append_closed(tokenizer, one, text.ids);
  text.types.resize(text.ids.size(), 0);
  append_closed(tokenizer, other, text.ids);
  text.types.resize(text.ids.size(), 1);
  return text;
}

}  // namespace troupe::data
