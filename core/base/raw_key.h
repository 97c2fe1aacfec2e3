#pragma once

#include <compare>
#include <cstdint>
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

}  // namespace troupe
