#pragma once

#include <cstddef>
#include <type_traits>

#include "core/base/dtype.h"

namespace troupe {

/// A row-major matrix in a device's memory, not owned.
template <class Byte>
struct BasicView {
  Byte* data = nullptr;
  DType dtype = DType::kFloat32;
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;  ///< Elements from one row to the next. 0 repeats one row.

  template <class T>
  [[nodiscard]] auto* row(Index index) const {
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return reinterpret_cast<Element*>(data) + index * stride;
  }

  [[nodiscard]] BasicView slice_rows(Index first, Index count) const {
    return {data + first * stride * size_of(dtype), dtype, count, cols, stride};
  }

  [[nodiscard]] BasicView slice_cols(Index first, Index count) const {
    return {data + first * size_of(dtype), dtype, rows, count, stride};
  }

  /// This view if it has `count` rows, or else its only row repeated that often.
  [[nodiscard]] BasicView broadcast(Index count) const {
    return rows == count ? *this : BasicView{data, dtype, count, cols, 0};
  }

  [[nodiscard]] Index row_bytes() const { return cols * size_of(dtype); }
  [[nodiscard]] Index bytes() const { return rows * row_bytes(); }

  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer conversion does.
  operator BasicView<const std::byte>() const
    requires(!std::is_const_v<Byte>)
  {
    return {data, dtype, rows, cols, stride};
  }
};

/// Of a view with no gaps.
template <class Byte>
BasicView<Byte> as_one_row(BasicView<Byte> view) {
  return {view.data, view.dtype, 1, view.rows * view.cols, view.rows * view.cols};
}

/// Of a view with one row.
template <class Byte>
BasicView<Byte> as_column(BasicView<Byte> row) {
  return {row.data, row.dtype, row.cols, 1, 1};
}

using View = BasicView<std::byte>;
using ConstView = BasicView<const std::byte>;

}  // namespace troupe
