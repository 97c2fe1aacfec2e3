#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/base/raw_key.h"
#include "kernels/view.h"

namespace troupe {

/// What a table of raw keys knows of one.
struct KeyRecord {
  RawKey key;
  std::uint32_t last_step = 0;
  std::uint32_t steps_seen = 0;  ///< Up to its admission. 0 without a row: the key is forgotten.
};

/// Some rows of a parameter with their optimizer state, bit for bit, in host memory. Each row has
/// its global id, so a chunk means the same whoever held it.
struct RowChunk {
  /// The stored values and the two moments. One that is absent has no columns.
  using Parts = std::array<ConstView, 3>;

  /// An id is an Index or a KeyRecord.
  template <class Id>
  static constexpr Index kWidthOf = sizeof(Id) / sizeof(Index);

  template <class Id>
  [[nodiscard]] std::span<const Id> ids_as() const {
    return {reinterpret_cast<const Id*>(ids.data), static_cast<std::size_t>(ids.rows)};
  }
  [[nodiscard]] Index bytes() const {
    return ids.bytes() + parts[0].bytes() + parts[1].bytes() + parts[2].bytes();
  }

  std::string name;
  double scale = 1;  ///< See Weights.
  ConstView ids;     ///< In int64.
  Parts parts;
  std::shared_ptr<const void> memory;  ///< Behind the views, unless it is someone else's.
  bool is_packed = false;              ///< The values are; see kernels/packed_rows.h.
};

}  // namespace troupe
