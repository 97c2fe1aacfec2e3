#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::data {

using Tokens = std::vector<std::string>;
/// The functions that take one append to it, so that it can be used again with no allocation.
using TokenViews = std::vector<std::string_view>;

/// As UTF-8.
void append_character(std::int32_t code, std::string& text);

/// How many bytes at the start of the text are UTF-8.
std::size_t valid_utf8_bytes(std::string_view text);
inline bool is_valid_utf8(std::string_view text) { return valid_utf8_bytes(text) == text.size(); }

// The rest take valid UTF-8.

inline constexpr std::string_view kNoBreakSpace = "\u00A0";

/// A quick test. If it fails, `composed` may or may not change the text.
bool is_surely_composed(std::string_view text);
/// NFC. Throws InputError for a letter with more marks than the limit.
std::string composed(std::string_view text);

inline bool is_space_or_tab(char byte) { return byte == ' ' || byte == '\t'; }

/// Without spaces and tabs at its ends. It lies within the text even if it is empty.
inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space_or_tab(text.back())) text.remove_suffix(1);
  while (!text.empty() && is_space_or_tab(text.front())) text.remove_prefix(1);
  return text;
}

/// Throws std::bad_alloc if this process could never hold so many tokens of one example, as views,
/// as ids and in a batch.
void check_room_for_tokens(std::size_t count);

/// Splits at runs of spaces and tabs. A no-break space stays inside its token.
void split_words(std::string_view text, TokenViews& words);
Tokens split_words(std::string_view text);

/// Splits at runs of blanks, commas, semicolons and bars. Quotes and square brackets around the
/// entries are dropped, and any brackets around the whole. Each is made a plain_integer.
void split_list(std::string_view text, TokenViews& entries);

/// The same token without a plus sign or a fraction of zero, if it is a whole number. Programs
/// write one id or class as 3 here and as 3.0 there.
std::string_view plain_integer(std::string_view token);

/// Splits at each `separator`, so parts may be empty.
void split_at(std::string_view text, std::string_view separator, TokenViews& parts);
Tokens split_at(std::string_view text, char separator);

/// Appends the runs of letters and digits, and each punctuation mark or symbol on its own.
void split_punctuation(std::string_view word, TokenViews& pieces);
void split_punctuation(std::string_view word, Tokens& pieces);

/// The code points.
void split_characters(std::string_view word, TokenViews& characters);
TokenViews split_characters(std::string_view word);

/// By Unicode's simple mapping, which knows no language: I becomes i in Turkish too.
void append_lowercase(std::string_view word, std::string& lower);
std::string lowercase(std::string_view word);

/// What is left when case, width, invisible characters, and punctuation and spaces at the ends or
/// between words are disregarded. A number keeps its sign and point. It is empty without a letter
/// or a digit.
std::string gist_of(std::string_view label);

}  // namespace troupe::data
