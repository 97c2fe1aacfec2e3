#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace troupe::ops {

/// The values that lie side by side in x, in its layout. If it was not joined, that is x alone.
std::vector<Value> parts_of(Value x);

}  // namespace troupe::ops
