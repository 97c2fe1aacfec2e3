#include "core/data/io/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

namespace troupe::data {
namespace {
namespace raw_words {

using IsKnown = std::function<bool(std::string_view)>;
using Characters = std::span<const std::string_view>;

// Longer ones are not looked up, or a long run of marks would take quadratic time.
constexpr std::size_t kLongestKnown = 64;

std::int32_t code_of(std::string_view character) {
  utf8proc_int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(character.data()),
                   std::ssize(character), &code);
  return code;
}

bool is_mark(std::string_view character) {
  const utf8proc_category_t category = utf8proc_category(code_of(character));
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_SO;
}

std::string_view joined(Characters some) { return {some.front().begin(), some.back().end()}; }

bool stays_whole(Characters word, const IsKnown& is_known) {
  return word.size() == 1 || (word.size() <= kLongestKnown && is_known(joined(word)));
}

/// Such as @ann or #fun.
bool is_handle(Characters word) { return (word[0] == "@" || word[0] == "#") && !is_mark(word[1]); }

/// How many characters at its end are a word of their own.
std::size_t suffix_length(Characters word) {
  if (is_mark(word.back())) return 1;
  const std::string_view last = word.size() > 2 ? joined(word.last(2)) : "";
  return last == "'s" || last == "\u2019s" ? 2 : 0;
}

void peel(Characters word, const IsKnown& is_known, TokenViews& words) {
  if (word.empty()) return;
  for (; !stays_whole(word, is_known) && is_mark(word[0]) && !is_handle(word);
       word = word.subspan(1)) {
    words.push_back(word[0]);
  }
  TokenViews suffixes;
  while (!stays_whole(word, is_known) && suffix_length(word) > 0) {
    suffixes.push_back(joined(word.last(suffix_length(word))));
    word = word.first(word.size() - suffix_length(word));
  }
  words.push_back(joined(word));
  words.insert(words.end(), suffixes.rbegin(), suffixes.rend());
}

/// Of characters without white space among them.
void add_words(Characters run, const IsKnown& is_known, TokenViews& words) {
  if (stays_whole(run, is_known)) return words.push_back(joined(run));
  while (!run.empty()) {
    const auto ideograph = std::ranges::find_if(run, is_ideograph, code_of);
    peel({run.begin(), ideograph}, is_known, words);
    if (ideograph == run.end()) return;
    words.push_back(*ideograph);
    run = {ideograph + 1, run.end()};
  }
}

}  // namespace raw_words
}  // namespace

bool is_white_space(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == '\t' || code == '\n' || code == '\r' ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_ideograph(std::int32_t code) {
  constexpr std::array<std::pair<std::int32_t, std::int32_t>, 7> kBlocks{{{0x3400, 0x4DBF},
                                                                          {0x4E00, 0x9FFF},
                                                                          {0xF900, 0xFAFF},
                                                                          {0x20000, 0x2A6DF},
                                                                          {0x2A700, 0x2B81F},
                                                                          {0x2B920, 0x2CEAF},
                                                                          {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(
      kBlocks, [&](auto block) { return code >= block.first && code <= block.second; });
}

TokenViews find_words(std::string_view line,
                      const std::function<bool(std::string_view)>& is_known) {
  const TokenViews characters = split_characters(line);
  TokenViews words;
  for (auto first = characters.begin(); first != characters.end();) {
    const auto end =
        std::ranges::find_if(first, characters.end(), is_white_space, raw_words::code_of);
    if (end != first) raw_words::add_words({first, end}, is_known, words);
    first = end == characters.end() ? end : end + 1;
  }
  return words;
}

}  // namespace troupe::data
