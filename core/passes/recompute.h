#pragma once

#include <span>

#include "core/graph/graph.h"

namespace troupe {

/// Trades time for memory. Where the backward pass reads a value from between two fences (see
/// ops::Fence), it is given a second copy that is computed just before, so the first can die young.
/// Dropout draws the same masks again, and the gradients keep their bits.
///
/// The nodes from `first_backward` on are those that `differentiate` added.
void recompute(std::span<Value> gradients, NodeId first_backward);

}  // namespace troupe
