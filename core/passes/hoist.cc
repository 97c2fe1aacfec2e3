#include "core/passes/hoist.h"

#include <algorithm>
#include <limits>

namespace troupe {
namespace {

/// Tarjan's strongly connected components, without recursion. Each comes after all that it reads.
class ComponentFinder {
 public:
  explicit ComponentFinder(const Graph& graph)
      : graph_(graph), order_(graph.node_count(), kUnseen), lowest_(graph.node_count()) {}

  void search_from(NodeId root) {
    if (order_[root] == kUnseen) enter(root);
    while (!path_.empty()) {
      const NodeId node = path_.back().node;
      if (path_.back().next_input == graph_.inputs(node).size()) {
        leave(node);
        continue;
      }
      const NodeId source = graph_.producer(graph_.inputs(node)[path_.back().next_input++]);
      if (order_[source] == kUnseen) {
        enter(source);
      } else {
        lowest_[node] = std::min(lowest_[node], order_[source]);
      }
    }
  }

  std::vector<std::vector<NodeId>> take() { return std::move(components_); }

 private:
  static constexpr int kUnseen = -1;
  static constexpr int kPlaced = std::numeric_limits<int>::max();

  struct Frame {
    NodeId node;
    std::size_t next_input;
    std::size_t unplaced_before;
  };

  void enter(NodeId node) {
    order_[node] = lowest_[node] = seen_++;
    path_.push_back({node, 0, unplaced_.size()});
    unplaced_.push_back(node);
  }

  void leave(NodeId node) {
    const std::span<const NodeId> members =
        std::span(unplaced_).subspan(path_.back().unplaced_before);
    path_.pop_back();
    if (lowest_[node] < order_[node]) {
      lowest_[path_.back().node] = std::min(lowest_[path_.back().node], lowest_[node]);
      return;
    }
    for (const NodeId member : members) order_[member] = kPlaced;
    // Within a step, the order of creation is an order of execution.
    std::ranges::sort(components_.emplace_back(members.begin(), members.end()));
    unplaced_.resize(unplaced_.size() - members.size());
  }

  const Graph& graph_;
  std::vector<int> order_;
  std::vector<int> lowest_;
  int seen_ = 0;
  std::vector<Frame> path_;
  std::vector<NodeId> unplaced_;
  std::vector<std::vector<NodeId>> components_;
};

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
  ComponentFinder finder(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (needed[id]) finder.search_from(id);
  }
  std::vector<Block> blocks;
  for (std::vector<NodeId>& nodes : finder.take()) {
    if (!graph.node(nodes.front()).op) continue;
    const std::optional<Loop> loop = loop_of(graph, nodes);
    blocks.push_back({std::move(nodes), loop});
  }
  return blocks;
}

}  // namespace troupe
