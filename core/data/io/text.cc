#include "core/data/io/text.h"

#include <sys/resource.h>
#include <unistd.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdlib>
#include <memory>

#include "core/base/cgroup.h"
#include "core/base/error.h"
#include "core/base/parse.h"

namespace troupe::data {
namespace {

using CodePoint = utf8proc_int32_t;

// Putting them in order takes quadratic time.
constexpr int kMostMarks = 1000;
constexpr CodePoint kFirstMark = 0x300;
// A text of this size has its tokens counted before any is stored.
constexpr std::size_t kLongTextBytes = 1 << 20;

bool is_ascii(std::string_view text) {
  unsigned char all = 0;
  for (const unsigned char byte : text) all |= byte;
  return all < 0x80;
}

/// Returns the length of the first character, or a negative number if it is not UTF-8.
utf8proc_ssize_t read_character(std::string_view text, CodePoint& code) {
  code = static_cast<unsigned char>(text.front());
  if (code < 0x80) return 1;
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                          &code);
}

/// Calls visit(code, bytes) for each character. A byte that is not UTF-8 counts as U+FFFD.
template <class Visit>
void for_characters(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    CodePoint code = 0;
    const utf8proc_ssize_t length = read_character(text, code);
    const std::string_view bytes = text.substr(0, std::max<utf8proc_ssize_t>(length, 1));
    visit(length < 0 ? 0xFFFD : code, bytes);
    text.remove_prefix(bytes.size());
  }
}

char major_category(CodePoint code) { return *utf8proc_category_string(code); }

bool is_punctuation_or_symbol(CodePoint code) {
  if (code < 0x80) {
    const bool is_letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z';
    return code > ' ' && code < 0x7F && !is_letter && (code < '0' || code > '9');
  }
  const char major = major_category(code);
  return major == 'P' || major == 'S';
}

std::string mapped(std::string_view text, int options) {
  if (text.empty()) return {};
  int marks = 0;
  for_characters(text, [&](CodePoint code, std::string_view /*bytes*/) {
    marks = code >= kFirstMark && major_category(code) == 'M' ? marks + 1 : 0;
    if (marks > kMostMarks) throw InputError("a letter has over {} combining marks", kMostMarks);
  });
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(bytes, std::free);
  if (size == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  return size < 0 ? std::string(text) : std::string(bytes, bytes + size);
}

/// Whether NFC leaves the character alone, and never joins it to the one before. Only marks and
/// the vowels and final consonants of Hangul are joined.
bool is_stable(CodePoint code) {
  static const std::bitset<0x10000> stable = [] {
    std::bitset<0x10000> all;
    for (CodePoint one = kFirstMark; one < 0x10000; ++one) {
      if (major_category(one) == 'M' || (one >= 0x1160 && one < 0x1200)) continue;
      std::string text;
      append_character(one, text);
      all[one] =
          utf8proc_get_property(one)->decomp_seqindex == UINT16_MAX || mapped(text, 0) == text;
    }
    return all;
  }();
  return code < 0x10000 && stable[code];
}

/// Calls `visit` for each run of bytes between separators. It first lists a block's edges with no
/// branch, since one at each word's end would mostly be mispredicted.
template <class IsSeparator, class Visit>
void for_runs(std::string_view text, const IsSeparator& is_separator, const Visit& visit) {
  constexpr std::size_t kBlockBytes = 256;
  std::array<const char*, kBlockBytes + 2> edges;  // Starts and ends in turn.
  std::size_t count = 0;
  bool is_between = true;
  for (std::size_t first = 0; first < text.size(); first += kBlockBytes) {
    for (const char& byte : text.substr(first, kBlockBytes)) {
      const bool separates = is_separator(byte);
      edges[count] = &byte;
      count += static_cast<std::size_t>(separates != is_between);
      is_between = separates;
    }
    for (std::size_t at = 1; at < count; at += 2) visit(std::string_view(edges[at - 1], edges[at]));
    if (!is_between) edges[0] = edges[count - 1];
    count = is_between ? 0 : 1;
  }
  if (!is_between) visit(std::string_view(edges[0], text.data() + text.size()));
}

void make_room(std::size_t count, TokenViews& tokens) {
  check_room_for_tokens(count);
  tokens.reserve(tokens.size() + count);
}

template <class IsSeparator>
void split_at_runs(std::string_view text, const IsSeparator& is_separator, TokenViews& tokens) {
  if (text.size() >= kLongTextBytes) {
    std::size_t count = 0;
    for_runs(text, is_separator, [&](std::string_view /*run*/) { ++count; });
    make_room(count, tokens);
  }
  for_runs(text, is_separator, [&](std::string_view run) { tokens.push_back(run); });
}

std::size_t memory_limit() {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (const std::optional<Index> limit = cgroup_memory_limit()) {
    bytes = std::min<std::size_t>(bytes, *limit);
  }
  rlimit addresses{};
  return getrlimit(RLIMIT_AS, &addresses) == 0 ? std::min<std::size_t>(bytes, addresses.rlim_cur)
                                               : bytes;
}

}  // namespace

void append_character(std::int32_t code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t length = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

std::size_t valid_utf8_bytes(std::string_view text) {
  std::size_t at = 0;
  for (CodePoint code = 0; at < text.size();) {
    const utf8proc_ssize_t length = read_character(text.substr(at), code);
    if (length < 0) break;
    at += length;
  }
  return at;
}

bool is_surely_composed(std::string_view text) {
  constexpr unsigned char kFirstByteOfMarks = 0xCC;
  unsigned char highest = 0;
  for (const unsigned char byte : text) highest = std::max(highest, byte);
  if (highest < kFirstByteOfMarks) return true;
  bool is_sure = true;
  for_characters(text, [&](CodePoint code, std::string_view /*bytes*/) {
    is_sure = is_sure && (code < kFirstMark || is_stable(code));
  });
  return is_sure;
}

std::string composed(std::string_view text) {
  return is_surely_composed(text) ? std::string(text) : mapped(text, 0);
}

void check_room_for_tokens(std::size_t count) {
  constexpr std::size_t kBytesForToken = 56;
  static const std::size_t limit = memory_limit();
  if (count > limit / kBytesForToken) throw std::bad_alloc();
}

void split_words(std::string_view text, TokenViews& words) {
  split_at_runs(text, [](char byte) { return is_space_or_tab(byte); }, words);
}

Tokens split_words(std::string_view text) {
  TokenViews words;
  split_words(text, words);
  return {words.begin(), words.end()};
}

void split_list(std::string_view text, TokenViews& entries) {
  if ((text.starts_with('(') && text.ends_with(')')) ||
      (text.starts_with('{') && text.ends_with('}'))) {
    text = text.substr(1, text.size() - 2);
  }
  const auto is_separator = [](char byte) {
    return is_space_or_tab(byte) || byte == ',' || byte == ';' || byte == '|';
  };
  const auto is_wrapping = [](char byte) {
    return byte == '"' || byte == '\'' || byte == '[' || byte == ']';
  };
  std::size_t kept = entries.size();
  split_at_runs(text, is_separator, entries);
  for (std::string_view entry : std::span(entries).subspan(kept)) {
    while (!entry.empty() && is_wrapping(entry.back())) entry.remove_suffix(1);
    while (!entry.empty() && is_wrapping(entry.front())) entry.remove_prefix(1);
    if (!entry.empty()) entries[kept++] = plain_integer(entry);
  }
  entries.resize(kept);
}

std::string_view plain_integer(std::string_view token) {
  std::string_view digits = token;
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  const bool has_plus = digits.starts_with('+');
  if ((digits.size() == token.size() && !has_plus) || !parse<std::int64_t>(digits)) return token;
  return digits.substr(has_plus ? 1 : 0);
}

void split_at(std::string_view text, std::string_view separator, TokenViews& parts) {
  if (text.size() >= kLongTextBytes) make_room(std::ranges::count(text, separator[0]) + 1, parts);
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(separator, begin), text.size());
    parts.push_back(text.substr(begin, end - begin));
    begin = end + separator.size();
  }
}

Tokens split_at(std::string_view text, char separator) {
  TokenViews parts;
  split_at(text, {&separator, 1}, parts);
  return {parts.begin(), parts.end()};
}

void split_punctuation(std::string_view word, TokenViews& pieces) {
  bool in_run = false;
  for_characters(word, [&](CodePoint code, std::string_view bytes) {
    const bool stands_alone = is_punctuation_or_symbol(code);
    if (stands_alone || !in_run) {
      pieces.push_back(bytes);
    } else {
      pieces.back() = {pieces.back().data(), pieces.back().size() + bytes.size()};
    }
    in_run = !stands_alone;
  });
}

void split_punctuation(std::string_view word, Tokens& pieces) {
  TokenViews views;
  split_punctuation(word, views);
  pieces.insert(pieces.end(), views.begin(), views.end());
}

void split_characters(std::string_view word, TokenViews& characters) {
  if (word.size() >= kLongTextBytes) {
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    make_room(std::ranges::count_if(word, starts_character), characters);
  }
  for_characters(word,
                 [&](CodePoint /*code*/, std::string_view bytes) { characters.push_back(bytes); });
}

TokenViews split_characters(std::string_view word) {
  TokenViews characters;
  split_characters(word, characters);
  return characters;
}

void append_lowercase(std::string_view word, std::string& lower) {
  if (is_ascii(word)) {
    lower += word;
    for (char& byte : std::span(lower).last(word.size())) {
      byte = byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    }
    return;
  }
  for_characters(word, [&](CodePoint code, std::string_view /*bytes*/) {
    append_character(utf8proc_tolower(code), lower);
  });
}

std::string lowercase(std::string_view word) {
  std::string lower;
  append_lowercase(word, lower);
  return lower;
}

std::string gist_of(std::string_view label) {
  const std::string folded = mapped(label, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  const auto is_digit_at = [&](const char* at) { return *at >= '0' && *at <= '9'; };
  std::string gist;
  bool has_word = false;
  for_characters(folded, [&](CodePoint code, std::string_view bytes) {
    // C# is not C, and 1.5 is not 15.
    const bool matters = code == '#' || is_digit_at(bytes.data() + bytes.size());
    const char major = major_category(code);
    if ((major != 'P' && major != 'Z') || (matters && code != '"' && code != '\'')) gist += bytes;
    has_word = has_word || major == 'L' || major == 'N';
  });
  return has_word ? gist : "";
}

}  // namespace troupe::data
