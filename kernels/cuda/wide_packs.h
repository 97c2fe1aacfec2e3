#pragma once

#include <cstdint>

#include "kernels/view.h"

namespace troupe::cuda {

inline constexpr Index kWideLanes = 4;

/// Whether every row of a view of floats is a whole number of aligned packs of 16 bytes.
inline bool takes_wide_packs(ConstView view) {
  return view.data == nullptr ||
         (reinterpret_cast<std::uintptr_t>(view.data) % (kWideLanes * sizeof(float)) == 0 &&
          view.cols % kWideLanes == 0 && (view.rows <= 1 || view.stride % kWideLanes == 0));
}

}  // namespace troupe::cuda
