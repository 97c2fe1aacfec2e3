#include "core/data/io/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "core/base/error.h"
#include "core/base/parse.h"

namespace troupe::data {
namespace {

using CodePoint = utf8proc_int32_t;

// Putting them in order takes quadratic time.
constexpr int kMostMarks = 1000;

bool is_ascii(std::string_view text) {
  unsigned char all = 0;
  for (const unsigned char byte : text) all |= byte;
  return all < 0x80;
}

/// Returns the length of the first character, or a negative number if it is not UTF-8.
utf8proc_ssize_t read_character(std::string_view text, CodePoint& code) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                          &code);
}

CodePoint from_windows_1252(unsigned char byte) {
  // It differs from Latin-1, whose bytes are their own code points, only from 0x80 to 0x9F.
  static constexpr std::u16string_view kDifferences =
      u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kDifferences.size() == 32);
  return byte >= 0x80 && byte < 0xA0 ? kDifferences[byte - 0x80] : byte;
}

/// Calls visit(code, bytes) for each character.
template <class Visit>
void for_characters(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    CodePoint code = 0;
    utf8proc_ssize_t length = read_character(text, code);
    if (length < 0) {
      code = from_windows_1252(text.front());
      length = 1;
    }
    visit(code, text.substr(0, length));
    text.remove_prefix(length);
  }
}

bool is_punctuation_or_symbol(CodePoint code) {
  const char major = *utf8proc_category_string(code);
  return major == 'P' || major == 'S';
}

}  // namespace

void append_character(std::int32_t code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t length = utf8proc_encode_char(code, bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
}

bool make_canonical(std::string& text) {
  if (is_ascii(text)) return true;
  std::string valid;
  int marks = 0;
  for_characters(text, [&](CodePoint code, std::string_view /*bytes*/) {
    marks = code >= 0x300 && *utf8proc_category_string(code) == 'M' ? marks + 1 : 0;
    if (marks > kMostMarks) throw InputError("a letter has over {} combining marks", kMostMarks);
    append_character(code, valid);
  });
  const bool was_valid = valid == text;
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> composed(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(valid.c_str())), std::free);
  if (!composed) throw std::bad_alloc();
  text = reinterpret_cast<const char*>(composed.get());
  return was_valid;
}

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  if (first == std::string::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

Tokens split_words(std::string_view text) {
  const auto is_blank = [](char byte) { return byte == ' ' || byte == '\t'; };
  Tokens words;
  for (const auto* end = text.begin();;) {
    const auto* begin = std::find_if_not(end, text.end(), is_blank);
    if (begin == text.end()) return words;
    end = std::find_if(begin, text.end(), is_blank);
    words.emplace_back(begin, end);
  }
}

Tokens split_list(std::string_view text) {
  if ((text.starts_with('(') && text.ends_with(')')) ||
      (text.starts_with('{') && text.ends_with('}'))) {
    text = text.substr(1, text.size() - 2);
  }
  std::string spaced(text);
  std::ranges::replace_if(
      spaced, [](char byte) { return byte == ',' || byte == ';' || byte == '|'; }, ' ');
  constexpr std::string_view kWrapping = "\"'[]";
  Tokens entries = split_words(spaced);
  for (std::string& entry : entries) {
    entry.erase(entry.find_last_not_of(kWrapping) + 1).erase(0, entry.find_first_not_of(kWrapping));
    entry = plain_integer(std::move(entry));
  }
  std::erase(entries, "");
  return entries;
}

std::string plain_integer(std::string token) {
  std::string_view digits = token;
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  if (!parse<std::int64_t>(digits)) return token;
  return std::string(digits.substr(digits.starts_with('+') ? 1 : 0));
}

Tokens split_at(std::string_view text, char separator) {
  Tokens parts;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(separator, begin), text.size());
    parts.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

void split_punctuation(std::string_view word, Tokens& pieces) {
  bool in_run = false;
  for_characters(word, [&](CodePoint code, std::string_view bytes) {
    const bool stands_alone = is_punctuation_or_symbol(code);
    if (stands_alone || !in_run) pieces.emplace_back();
    pieces.back() += bytes;
    in_run = !stands_alone;
  });
}

std::vector<std::string_view> split_characters(std::string_view word) {
  std::vector<std::string_view> characters;
  for_characters(word,
                 [&](CodePoint /*code*/, std::string_view bytes) { characters.push_back(bytes); });
  return characters;
}

std::string lowercase(std::string_view word) {
  std::string lower;
  if (is_ascii(word)) {
    for (const char byte : word) lower += byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    return lower;
  }
  for_characters(word, [&](CodePoint code, std::string_view /*bytes*/) {
    append_character(utf8proc_tolower(code), lower);
  });
  return lower;
}

}  // namespace troupe::data
