#pragma once

#include <numeric>
#include <vector>

#include "core/base/dtype.h"

namespace troupe {

/// Rising, and without `end`.
inline std::vector<Index> numbers_from(Index first, Index end) {
  std::vector<Index> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace troupe
