#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/op.h"

namespace troupe {

struct Loop {
  LayoutId layout = LayoutId::kNone;  ///< Packed.
  Direction direction = Direction::kForward;
};

/// Nodes that run together: one node on all its rows, or a loop's body once for each time step.
struct Block {
  std::vector<NodeId> nodes;
  std::optional<Loop> loop;
};

/// Orders the nodes that `outputs` need, leaves and ids aside, and puts into a loop only those that
/// lie on a cycle through a state. All else in a step, such as input projections, output
/// projections and weight gradients, thereby runs once on the rows of all time steps.
std::vector<Block> hoist(const Graph& graph, std::span<const Value> outputs);

}  // namespace troupe
