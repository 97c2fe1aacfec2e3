#pragma once

#include "kernels/cuda/pack.cuh"

namespace troupe::cuda {

/// The segment that a row lies in, where `offsets` is [segments + 1].
TROUPE_MATH Index segment_of(const Index* offsets, Index segments, Index row) {
  Index low = 0;
  while (low < segments) {
    const Index middle = (low + segments) / 2;
    if (offsets[middle + 1] <= row) {
      low = middle + 1;
    } else {
      segments = middle;
    }
  }
  return low;
}

}  // namespace troupe::cuda
