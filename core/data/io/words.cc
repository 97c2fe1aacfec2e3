#include "core/data/io/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace troupe::data {
namespace {
namespace raw_words {

using IsKnown = std::function<bool(std::string_view)>;
using Characters = std::span<const std::string_view>;  ///< Each a grapheme.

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

/// Such as an accent, an emoji's variation selector, a joiner or a control character.
bool stands_not_alone(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME) ||
         category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF;
}

bool separates(std::int32_t code) {
  return is_white_space(code) || code == '\v' || code == '\f' || code == 0x85;
}

std::string_view joined(Characters some) { return {some.front().begin(), some.back().end()}; }

bool is_letter(std::string_view character) {
  const utf8proc_category_t category = utf8proc_category(code_of(character));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

/// Such as U.S. or e.g.
bool is_initials(Characters word) {
  if (word.size() < 4 || word.size() % 2 != 0) return false;
  for (std::size_t at = 0; at < word.size(); at += 2) {
    if (!is_letter(word[at]) || word[at + 1] != ".") return false;
  }
  return true;
}

bool stays_whole(Characters word, const IsKnown& is_known) {
  return word.size() == 1 ||
         (word.size() <= kLongestKnown && (is_initials(word) || is_known(joined(word))));
}

/// A Chinese character, a long dash, or a comma before a letter.
bool stands_alone(Characters run, std::size_t at) {
  return is_ideograph(code_of(run[at])) || run[at] == "\u2014" ||
         (run[at] == "," && at + 1 < run.size() && is_letter(run[at + 1]));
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
  if (!run.empty() && stays_whole(run, is_known)) return words.push_back(joined(run));
  std::size_t first = 0;
  for (std::size_t at = 0; at < run.size(); ++at) {
    if (!stands_alone(run, at)) continue;
    peel(run.subspan(first, at - first), is_known, words);
    words.push_back(run[at]);
    first = at + 1;
  }
  peel(run.subspan(first), is_known, words);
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
  TokenViews words;
  TokenViews run;
  utf8proc_int32_t previous = ' ';
  utf8proc_int32_t state = 0;
  for (const std::string_view character : split_characters(line)) {
    const std::int32_t code = raw_words::code_of(character);
    const bool begins_grapheme =
        utf8proc_grapheme_break_stateful(std::exchange(previous, code), code, &state);
    if (raw_words::separates(code)) {
      raw_words::add_words(std::exchange(run, {}), is_known, words);
    } else if ((begins_grapheme || run.empty()) && !raw_words::stands_not_alone(code)) {
      run.push_back(character);
    } else if (!run.empty()) {
      run.back() = {run.back().begin(), character.end()};
    }
  }
  raw_words::add_words(run, is_known, words);
  return words;
}

}  // namespace troupe::data
