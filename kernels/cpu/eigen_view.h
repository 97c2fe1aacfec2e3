#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "kernels/view.h"

namespace troupe::cpu {

/// The view as an Eigen matrix of T.
template <class T, class Byte>
auto as_matrix(BasicView<Byte> view) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Mapped = std::conditional_t<std::is_const_v<Byte>, const Matrix, Matrix>;
  return Eigen::Map<Mapped, Eigen::Unaligned, Eigen::OuterStride<>>(
      view.template row<T>(0), view.rows, view.cols, Eigen::OuterStride<>(view.stride));
}

}  // namespace troupe::cpu
