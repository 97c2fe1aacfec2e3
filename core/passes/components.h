#pragma once

#include <vector>

namespace troupe {

/// A directed graph in flat arrays. Node n reads sources[offsets[n] .. offsets[n + 1]].
struct Dependencies {
  std::vector<int> offsets{0};
  std::vector<int> sources;
};

/// The strongly connected components that the marked nodes reach, each after all that it reads and
/// with its nodes in rising order. It needs no recursion.
std::vector<std::vector<int>> find_components(const Dependencies& graph,
                                              const std::vector<bool>& is_root);

}  // namespace troupe
