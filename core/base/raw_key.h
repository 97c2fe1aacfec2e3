#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/random.h"

namespace troupe {

/// A token as the key of a table's row. A 64-bit integer, or a string of up to 15 bytes, is held
/// exactly; a longer string by 120 bits of its hash. Stored models depend on all of this.
struct RawKey {
  static RawKey of(std::string_view token);

  [[nodiscard]] constexpr std::uint64_t hash() const { return RandomKey(high).with(low).bits(); }

  auto operator<=>(const RawKey&) const = default;

  std::uint64_t low = 0;
  std::uint64_t high = 0;  ///< Its top byte tells the kinds of key apart.
};

/// The token that gives this key. One that was too long to be held is `#` and its hash's last 30
/// hexadecimal digits, which no other key spells.
std::string token_of(RawKey key);

}  // namespace troupe
