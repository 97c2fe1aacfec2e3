#pragma once

#include "core/model/network.h"

namespace troupe {

/// An example of n tokens costs about n + n^2 times this, in units of one token's products with the
/// weights. It is 0 unless the model has multi-head attention without a window.
double cost_of_a_pair(const Network& network);

}  // namespace troupe
