#pragma once

#include <nanobind/ndarray.h>

#include "core/base/dtype.h"
#include "python/bindings/bindings.h"

namespace troupe::python {

template <class T>
using Matrix = nb::ndarray<nb::numpy, T, nb::ndim<2>>;

/// It takes the values over, without a copy.
template <class T>
Matrix<T> to_matrix(std::vector<T> values, Index width) {
  auto* kept = new std::vector<T>(std::move(values));
  const nb::capsule owner(kept,
                          [](void* own) noexcept { delete static_cast<std::vector<T>*>(own); });
  const auto columns = static_cast<std::size_t>(width);
  return {kept->data(), {kept->size() / columns, columns}, owner};
}

}  // namespace troupe::python
