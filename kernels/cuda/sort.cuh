#pragma once

#include <cstdint>

#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/pack.cuh"

namespace troupe::cuda {

/// Keys in rising order, and where each came from. Equal keys keep their order.
struct SortedKeys {
  const std::uint32_t* keys = nullptr;
  const std::uint32_t* origins = nullptr;
  Index count = 0;
};

/// Keys that are not from 0 to `bound` - 1 become `bound`. It takes three launches for every 8 bits
/// of the bound, in time linear in the count.
SortedKeys sort_keys(CudaStream& stream, Scratch& scratch, const Index* keys, Index count,
                     Index bound);

/// The number of sorted values that are below `value`.
template <class T>
TROUPE_MATH Index count_below(const T* sorted, Index count, Index value) {
  Index low = 0;
  while (low < count) {
    const Index middle = (low + count) / 2;
    if (sorted[middle] < value) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// The segment that a row lies in, where `offsets` is [segments + 1].
TROUPE_MATH Index segment_of(const Index* offsets, Index segments, Index row) {
  return count_below(offsets + 1, segments, row + 1);
}

}  // namespace troupe::cuda
