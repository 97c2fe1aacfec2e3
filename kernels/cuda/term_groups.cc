#include "kernels/cuda/term_groups.h"

#include <algorithm>

namespace troupe::cuda {

void TermGroups::fill(std::span<const Index> rows, std::span<const Index> bags, Index row_count,
                      bool has_all_rows) {
  // Counting takes a pass over all rows, which is worth sparing only if few of them have a term.
  constexpr Index kMostRowsForATerm = 8;
  if (rows.size() > UINT32_MAX) throw Error("{} ids are too many at once", rows.size());
  std::vector<Index> numbers;
  targets.clear();
  if (!has_all_rows && row_count > kMostRowsForATerm * std::ssize(rows)) {
    targets.assign(rows.begin(), rows.end());
    std::ranges::sort(targets);
    targets.erase(std::ranges::unique(targets).begin(), targets.end());
    for (const Index row : rows) {
      numbers.push_back(std::ranges::lower_bound(targets, row) - targets.begin());
    }
    rows = numbers;
    row_count = std::ssize(targets);
  }

  starts.assign(row_count + 1, 0);
  for (const Index row : rows) ++starts[row];
  heavy.clear();
  for (std::uint32_t group = 0, end = 0; group < starts.size(); ++group) {
    if (starts[group] > kMostLightTerms) heavy.push_back(group);
    starts[group] = end += starts[group];
  }
  // Each start is its group's end by now, and comes down as the terms are placed, the last first.
  sources.resize(rows.size());
  Index bag = std::ssize(bags) - 1;
  for (Index term = std::ssize(rows) - 1; term >= 0; --term) {
    while (bag >= 0 && bags[bag] > term) --bag;
    sources[--starts[rows[term]]] = bags.empty() ? term : bag;
  }
}

}  // namespace troupe::cuda
