#include "core/base/key_token.h"

#include <fmt/core.h>

#include <array>
#include <bit>

namespace troupe {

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
