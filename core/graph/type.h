#pragma once

#include <cstdint>
#include <string>

#include "core/base/dtype.h"

namespace troupe {

/// A layout that a graph knows by name only. Each batch binds it to real offsets.
enum class LayoutId : std::int32_t { kNone = -1 };

struct LayoutInfo {
  enum class Origin : std::uint8_t {
    kFixed,     ///< `rows` rows in every batch, as weights have.
    kTable,     ///< Of a table of `rows` rows, those that the batch looks up, or all.
    kExamples,  ///< A row for each example of the batch.
    kNested,    ///< A sequence for each row of `parent`.
    kPacked,    ///< The rows of `unpacked` in time order.
    kDerived,   ///< A row for each id that an op makes.
  };

  Origin origin{};
  std::string name;
  Index rows = 0;
  int depth = 0;  ///< Ragged levels below the example.
  LayoutId parent = LayoutId::kNone;
  LayoutId unpacked = LayoutId::kNone;
  bool reversed = false;
  /// If set, it is nested, and has a row for every `stride` rows of each sequence of this one.
  LayoutId unstrided = LayoutId::kNone;
  Index stride = 1;

  [[nodiscard]] bool has_known_rows() const {
    return origin == Origin::kFixed || origin == Origin::kTable;
  }
};

enum class Kind : std::uint8_t {
  kDense,
  /// A table's gradient that is zero but in the rows looked up. Only those need exist anywhere.
  kSparseRows,
};

/// Every value is a matrix. Its layout says what the rows are, and its width is static.
struct Type {
  Kind kind = Kind::kDense;
  DType dtype = DType::kFloat32;
  LayoutId layout = LayoutId::kNone;
  Index width = 0;

  bool operator==(const Type&) const = default;

  [[nodiscard]] Type with_width(Index other) const { return {kind, dtype, layout, other}; }
  [[nodiscard]] Type with_layout(LayoutId other) const { return {kind, dtype, other, width}; }
  [[nodiscard]] Type with_kind(Kind other) const { return {other, dtype, layout, width}; }
};

}  // namespace troupe
