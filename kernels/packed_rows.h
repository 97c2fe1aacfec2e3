// Rows in bfloat16. Two values share a float32 word, so that whatever only moves rows, such as a
// cache or a checkpoint, needs no type of its own for them. An even column has the word's upper
// half, which keeps the word as finite as that value.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "core/base/random.h"
#include "kernels/view.h"

namespace troupe::kernels {

constexpr Index packed_width(Index cols) { return (cols + 1) / 2; }

constexpr float unpack(std::uint32_t word, Index col) {
  return std::bit_cast<float>(col % 2 == 0 ? word & 0xFFFF0000U : word << 16);
}

/// As `noise` for `pack`, it rounds both values to the nearest.
inline constexpr std::uint32_t kHalfWay = 0x80008000U;

/// Adds 16 bits of `noise` to each value, and cuts it short. With random bits, the result is the
/// value on average, so updates below bfloat16's resolution still add up.
constexpr std::uint32_t pack(float even, float odd, std::uint32_t noise) {
  const auto upper_half = [](float value, std::uint32_t addend) {
    constexpr std::uint32_t kExponent = 0x7F800000U;
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return ((bits & kExponent) == kExponent ? bits : bits + addend) & 0xFFFF0000U;
  };
  return upper_half(even, noise >> 16) | upper_half(odd, noise & 0xFFFFU) >> 16;
}

/// GatherRows from packed rows into float32.
struct UnpackRows {
  static constexpr std::string_view kName = "unpack_rows";
  ConstView source;
  const Index* rows = nullptr;  ///< [out.rows]
  View out;
  double scale = 1;
  const double* only_if_skipped = nullptr;  ///< As in ScaleAdd.
};

/// ScatterRows from float32 into packed rows, with stochastic rounding.
struct PackRows {
  static constexpr std::string_view kName = "pack_rows";
  ConstView source;
  const Index* rows = nullptr;          ///< [source.rows] and distinct.
  const RandomKey* row_keys = nullptr;  ///< [source.rows]
  View out;
};

}  // namespace troupe::kernels
