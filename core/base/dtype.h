#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/base/error.h"

namespace troupe {

/// Sizes, offsets and ids.
using Index = std::int64_t;

enum class DType : std::uint8_t { kFloat32, kFloat64, kInt64 };

constexpr Index size_of(DType dtype) { return dtype == DType::kFloat32 ? 4 : 8; }

constexpr bool is_real(DType dtype) { return dtype != DType::kInt64; }

constexpr std::string_view name_of(DType dtype) {
  if (dtype == DType::kInt64) return "int64";
  return dtype == DType::kFloat32 ? "float32" : "float64";
}

/// Calls `body.operator()<T>()` with the C++ type of a real dtype.
template <class Body>
decltype(auto) with_real_type(DType dtype, const Body& body) {
  if (dtype == DType::kFloat32) return body.template operator()<float>();
  if (dtype == DType::kFloat64) return body.template operator()<double>();
  throw Error("expected float32 or float64 values, got {}", name_of(dtype));
}

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

}  // namespace troupe
