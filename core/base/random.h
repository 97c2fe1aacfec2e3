#pragma once

#include <cstdint>
#include <string_view>

#include "core/base/activity.h"

namespace troupe {

/// A hash that is the same on every machine and in every release: stored models depend on it.
std::uint64_t hash_text(std::string_view text);

/// A counter-based generator. A key names a draw, such as (seed, "dropout", step, example), so the
/// draw does not depend on which worker makes it or on what was drawn before.
class RandomKey {
 public:
  constexpr RandomKey() = default;
  constexpr explicit RandomKey(std::uint64_t bits) : bits_(bits) {}

  /// The key one level down. Both operands pass through SplitMix64's finalizer.
  [[nodiscard]] constexpr RandomKey with(std::uint64_t counter) const {
    return RandomKey(mix(bits_ ^ mix(counter + 0x9E3779B97F4A7C15)));
  }
  [[nodiscard]] RandomKey with(std::string_view name) const { return with(hash_text(name)); }

  [[nodiscard]] constexpr std::uint64_t bits() const { return bits_; }

  /// In [0, 1).
  [[nodiscard]] constexpr double uniform() const {
    return static_cast<double>(bits_ >> 11) * 0x1p-53;
  }

  /// Mean 0, deviation 1.
  [[nodiscard]] double normal() const;

  /// In [0, bound). The bias of the remainder is below bound / 2^64.
  [[nodiscard]] constexpr std::uint64_t below(std::uint64_t bound) const { return bits_ % bound; }

  /// 32 bits for one column of a row, using only 32-bit arithmetic so that it vectorises.
  [[nodiscard]] constexpr std::uint32_t column_bits(std::uint32_t column) const {
    std::uint32_t x = static_cast<std::uint32_t>(bits_) + column * 0x9E3779B9U;
    x = (x ^ (x >> 16)) * 0x85EBCA6BU;
    x ^= static_cast<std::uint32_t>(bits_ >> 32);
    x = (x ^ (x >> 13)) * 0xC2B2AE35U;
    return x ^ (x >> 16);
  }

 private:
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint64_t bits_ = 0;
};

/// Fisher-Yates. Unlike std::shuffle, it gives the same order with every standard library.
template <class Items>
void shuffle(Items& items, RandomKey key) {
  for (std::size_t left = items.size(); left > 1; --left) {
    note_progress();
    std::swap(items[left - 1], items[key.with(left).below(left)]);
  }
}

}  // namespace troupe
