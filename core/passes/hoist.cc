#include "core/passes/hoist.h"

#include "core/passes/components.h"

namespace troupe {
namespace {

std::optional<Loop> loop_of(const Graph& graph, std::span<const NodeId> nodes) {
  std::optional<Loop> loop;
  for (const NodeId id : nodes) {
    const Graph::Node& node = graph.node(id);
    if (const auto direction = node.op->carries()) {
      loop = Loop{graph.type(node.first_output).layout, *direction};
    }
  }
  if (!loop) return loop;
  for (const NodeId id : nodes) {
    const Graph::Node& node = graph.node(id);
    const Type type = graph.type(node.first_output);
    if (type.layout != loop->layout) {
      throw InputError(
          "a state cannot depend on {} of itself, which gives {} from other time steps",
          node.op->name(), graph.describe(type));
    }
  }
  return loop;
}

}  // namespace

std::vector<Block> hoist(const Graph& graph, std::span<const Value> outputs) {
  const std::vector<bool> needed = graph.ancestors(outputs);
  Dependencies dependencies;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (const ValueId input : needed[id] ? graph.inputs(id) : std::span<const ValueId>()) {
      dependencies.sources.push_back(graph.producer(input));
    }
    dependencies.offsets.push_back(static_cast<int>(dependencies.sources.size()));
  }
  std::vector<Block> blocks;
  // Within a step, the order of creation is an order of execution.
  for (std::vector<NodeId>& nodes : find_components(dependencies, needed)) {
    if (!graph.node(nodes.front()).op || graph.makes_ids(nodes.front())) continue;
    const std::optional<Loop> loop = loop_of(graph, nodes);
    blocks.push_back({std::move(nodes), loop});
  }
  return blocks;
}

}  // namespace troupe
