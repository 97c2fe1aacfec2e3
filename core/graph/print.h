#pragma once

#include <span>
#include <string>

#include "core/graph/graph.h"

namespace troupe {

// Both show the nodes that `outputs` need, and know a value by its id.

/// A line for each node, such as "%3 = pool(%2) {kind=mean} : float32 [examples, 128]".
std::string to_text(const Graph& graph, std::span<const Value> outputs);

/// For Graphviz's `dot`. An edge by which a state is carried to the next step is dashed.
std::string to_graphviz(const Graph& graph, std::span<const Value> outputs);

}  // namespace troupe
