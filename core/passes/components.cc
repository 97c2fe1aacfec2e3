#include "core/passes/components.h"

#include <algorithm>
#include <limits>
#include <span>

namespace troupe {
namespace {

/// Tarjan's algorithm.
class ComponentFinder {
 public:
  explicit ComponentFinder(const Dependencies& graph)
      : graph_(graph),
        order_(graph.offsets.size() - 1, kUnseen),
        lowest_(graph.offsets.size() - 1) {}

  void search_from(int root) {
    if (order_[root] == kUnseen) enter(root);
    while (!path_.empty()) {
      const int node = path_.back().node;
      if (path_.back().next_source == graph_.offsets[node + 1]) {
        leave(node);
        continue;
      }
      const int source = graph_.sources[path_.back().next_source++];
      if (order_[source] == kUnseen) {
        enter(source);
      } else {
        lowest_[node] = std::min(lowest_[node], order_[source]);
      }
    }
  }

  std::vector<std::vector<int>> take() { return std::move(components_); }

 private:
  static constexpr int kUnseen = -1;
  static constexpr int kPlaced = std::numeric_limits<int>::max();

  struct Frame {
    int node;
    int next_source;
    std::size_t unplaced_before;
  };

  void enter(int node) {
    order_[node] = lowest_[node] = seen_++;
    path_.push_back({node, graph_.offsets[node], unplaced_.size()});
    unplaced_.push_back(node);
  }

  void leave(int node) {
    const std::span<const int> members = std::span(unplaced_).subspan(path_.back().unplaced_before);
    path_.pop_back();
    if (lowest_[node] < order_[node]) {
      lowest_[path_.back().node] = std::min(lowest_[path_.back().node], lowest_[node]);
      return;
    }
    for (const int member : members) order_[member] = kPlaced;
    std::ranges::sort(components_.emplace_back(members.begin(), members.end()));
    unplaced_.resize(unplaced_.size() - members.size());
  }

  const Dependencies& graph_;
  std::vector<int> order_;
  std::vector<int> lowest_;
  int seen_ = 0;
  std::vector<Frame> path_;
  std::vector<int> unplaced_;
  std::vector<std::vector<int>> components_;
};

}  // namespace

std::vector<std::vector<int>> find_components(const Dependencies& graph,
                                              const std::vector<bool>& is_root) {
  ComponentFinder finder(graph);
  for (int node = 0; node < std::ssize(is_root); ++node) {
    if (is_root[node]) finder.search_from(node);
  }
  return finder.take();
}

}  // namespace troupe
