#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.h"

namespace troupe {

/// Extends the graph with the gradient of the sum of all elements of `losses`, and returns it for
/// each of `leaves`. A leaf that the losses do not depend on gets zeros.
std::vector<Value> differentiate(std::span<const Value> losses, std::span<const Value> leaves);

}  // namespace troupe
