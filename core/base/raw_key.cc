#include "core/base/raw_key.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <bit>

#include "core/base/parse.h"

namespace troupe {

RawKey RawKey::of(std::string_view token) {
  // Only a number's shortest spelling is that number, or "007" and "7" would share a row.
  if (token == "0" ||
      !(token.starts_with('0') || token.starts_with("-0") || token.starts_with('+'))) {
    if (const auto number = parse<std::uint64_t>(token)) return {*number, 0};
    if (const auto negative = parse<std::int64_t>(token)) {
      return {static_cast<std::uint64_t>(*negative), 1};
    }
  }
  std::array<char, sizeof(RawKey)> bytes{};
  if (token.size() < bytes.size()) {
    token.copy(bytes.data(), token.size());
    bytes.back() = static_cast<char>(token.size() + 1);
    return std::bit_cast<RawKey>(bytes);
  }
  const XXH128_hash_t hash = XXH3_128bits(token.data(), token.size());
  return {hash.low64, hash.high64 | std::uint64_t{0xFF} << 56};
}

std::string token_of(RawKey key) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(RawKey)>>(key);
  const std::size_t kind = static_cast<unsigned char>(bytes.back());
  if (kind == 0) {
    return key.high == 0 ? std::to_string(key.low)
                         : std::to_string(static_cast<std::int64_t>(key.low));
  }
  if (kind <= bytes.size()) return {bytes.data(), kind - 1};
  return fmt::format("#{:014x}{:016x}", key.high << 8 >> 8, key.low);
}

}  // namespace troupe
