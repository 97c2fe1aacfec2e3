#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/activity.h"

namespace troupe {

/// The fewest insertions, deletions and replacements that turn one sequence into the other.
template <class Sequence>
std::size_t edit_distance(const Sequence& from, const Sequence& to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const auto& item : from) {
    note_progress();
    std::size_t diagonal = costs[0]++;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = diagonal + (item == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(costs[j], std::min({replaced, costs[j] + 1, costs[j - 1] + 1}));
    }
  }
  return costs.back();
}

}  // namespace troupe
