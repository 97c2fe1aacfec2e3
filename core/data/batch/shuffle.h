#pragma once

#include <vector>

#include "core/base/dtype.h"
#include "core/base/random.h"

namespace troupe::data {

/// The places from `first` to `end` of what `shuffle` makes of the numbers below `count`. It takes
/// one hash for each place from `first` on, but memory only for the stretch and a bit for each
/// number.
std::vector<Index> shuffled_stretch(Index count, RandomKey key, Index first, Index end);

}  // namespace troupe::data
