#include "core/data/io/utf16.h"

#include <utf8proc.h>

#include "core/base/error.h"
#include "core/data/io/text.h"

namespace troupe::data {

std::optional<Utf16Decoder> Utf16Decoder::detect(std::string_view start) {
  if (start.starts_with("\xFF\xFE")) return Utf16Decoder(false);
  if (start.starts_with("\xFE\xFF")) return Utf16Decoder(true);
  if (start.size() < 4 || (start[0] == 0) == (start[1] == 0)) return std::nullopt;
  const bool big_endian = start[0] == 0;
  if (start[big_endian ? 2 : 3] != 0) return std::nullopt;
  return Utf16Decoder(big_endian);
}

std::string Utf16Decoder::decode(std::string_view chunk, bool is_last) {
  incomplete_ += chunk;
  const auto unit_at = [&](std::size_t at) -> std::int32_t {
    const auto first = static_cast<unsigned char>(incomplete_[at]);
    const auto second = static_cast<unsigned char>(incomplete_[at + 1]);
    return big_endian_ ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  std::size_t at = 0;
  for (; at + 2 <= incomplete_.size(); at += 2) {
    std::int32_t code = unit_at(at);
    if ((code & 0xFC00) == 0xD800) {
      if (at + 4 > incomplete_.size()) break;
      if ((unit_at(at + 2) & 0xFC00) == 0xDC00) {
        at += 2;
        code = 0x10000 + ((code & 0x3FF) << 10) + (unit_at(at) & 0x3FF);
      }
    }
    if (!utf8proc_codepoint_valid(code)) {
      throw InputError("the UTF-16 text has half a surrogate pair");
    }
    append_character(code, text);
  }
  incomplete_.erase(0, at);
  if (is_last && !incomplete_.empty()) throw InputError("the UTF-16 text ends within a character");
  return text;
}

}  // namespace troupe::data
