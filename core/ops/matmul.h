#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace troupe::ops {

/// Among the terms of a weight's gradient, replaces the products over few rows with one product
/// over all their rows.
void fuse_weight_gradients(std::vector<Value>& terms);

}  // namespace troupe::ops
