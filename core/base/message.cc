#include "core/base/message.h"

#include <utf8proc.h>

#include <algorithm>

namespace troupe {
namespace {

// In bytes.
constexpr std::size_t kLongestExcerpt = 120;
constexpr std::size_t kLongestMessageLine = 1200;
constexpr std::size_t kLongestMessage = 8000;

bool is_control(utf8proc_int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

std::string escape_controls(std::string_view text, bool keeps_layout) {
  std::string result;
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &code);
    const std::string_view character = text.substr(0, std::max<utf8proc_ssize_t>(length, 1));
    text.remove_prefix(character.size());
    if (length < 0) {
      result += fmt::format("\\x{:02x}", *bytes);
    } else if (code == '\t' || code == '\n') {
      const std::string_view spelt = code == '\t' ? "\\t" : "\\n";
      result += keeps_layout ? character : spelt;
    } else if (is_control(code)) {
      result += fmt::format("\\u{:04x}", code);
    } else {
      result += character;
    }
  }
  return result;
}

std::string without_middle(std::string_view text, std::size_t longest) {
  if (text.size() <= longest) return std::string(text);
  constexpr std::string_view kGap = " [...] ";
  const auto is_within_character = [&](std::size_t at) { return (text[at] & 0xC0) == 0x80; };
  std::size_t head = (longest - kGap.size()) / 2;
  std::size_t tail = text.size() - head;
  while (head > 0 && is_within_character(head)) --head;
  while (tail < text.size() && is_within_character(tail)) ++tail;
  return fmt::format("{}{}{}", text.substr(0, head), kGap, text.substr(tail));
}

}  // namespace

std::string printable(std::string_view text) { return escape_controls(text, true); }

std::string as_cell(std::string_view text) { return escape_controls(text, false); }

// Escapes make a text longer. The first cut only spares the work of making them all.
std::string excerpt(std::string_view text) {
  return without_middle(as_cell(without_middle(text, kLongestExcerpt)), kLongestExcerpt);
}

std::string readable(std::string_view message) {
  const std::string all = printable(without_middle(message, kLongestMessage));
  std::string lines;
  for (std::size_t first = 0, end = 0; first < all.size(); first = end) {
    end = std::min(all.find('\n', first), all.size() - 1) + 1;
    lines += without_middle(std::string_view(all).substr(first, end - first), kLongestMessageLine);
  }
  return without_middle(lines, kLongestMessage);
}

std::string vformat_message(fmt::string_view format, fmt::format_args args) {
  constexpr std::string_view kQuoted = "'{}'";
  const std::string_view pattern(format.data(), format.size());
  // An argument lies between the results of the pattern up to its field and up to the field's end.
  const auto up_to = [&](std::size_t end) { return fmt::vformat(pattern.substr(0, end), args); };
  const std::string whole = up_to(pattern.size());
  std::string text;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = pattern.find(kQuoted, at)) != std::string_view::npos; ++at) {
    const std::size_t begin = up_to(at + 1).size();
    const std::size_t end = up_to(at + kQuoted.size() - 1).size();
    text.append(whole, copied, begin - copied);
    text += excerpt(std::string_view(whole).substr(begin, end - begin));
    copied = end;
  }
  return readable(text.append(whole, copied));
}

}  // namespace troupe
