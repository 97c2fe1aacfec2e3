#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::data {

using Tokens = std::vector<std::string>;

/// As UTF-8.
void append_character(std::int32_t code, std::string& text);

/// Makes the text valid, composed UTF-8 (NFC). A byte that is not UTF-8 is read as Windows-1252.
/// Returns whether there was none.
bool make_canonical(std::string& text);

// The rest take valid UTF-8.

inline constexpr std::string_view kNoBreakSpace = "\u00A0";

/// Without spaces and tabs at its ends.
std::string_view trimmed(std::string_view text);

/// Splits at runs of spaces and tabs. A no-break space stays inside its token.
Tokens split_words(std::string_view text);

/// Splits at runs of blanks, commas, semicolons and bars. Quotes and square brackets around the
/// entries are dropped, and any brackets around the whole. Each is made a plain_integer.
Tokens split_list(std::string_view text);

/// The same token without a plus sign or a fraction of zero, if it is a whole number. Programs
/// write one id or class as 3 here and as 3.0 there.
std::string plain_integer(std::string token);

/// Splits at each `separator`, so parts may be empty.
Tokens split_at(std::string_view text, char separator);

/// Appends the runs of letters and digits, and each punctuation mark or symbol on its own.
void split_punctuation(std::string_view word, Tokens& pieces);

/// The code points.
std::vector<std::string_view> split_characters(std::string_view word);

/// By Unicode's simple mapping, which knows no language: I becomes i in Turkish too.
std::string lowercase(std::string_view word);

}  // namespace troupe::data
