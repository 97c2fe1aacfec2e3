#include "core/data/encode/ragged.h"

#include <algorithm>

namespace troupe::data {

Index Ragged::longest(Index first) const {
  Index most = 0;
  for (Index at = first + 1; !offsets.empty() && at < std::ssize(offsets.back()); ++at) {
    most = std::max(most, offsets.back()[at] - offsets.back()[at - 1]);
  }
  return most;
}

Ragged Ragged::select(std::span<const Index> examples) const {
  Ragged some(offsets.size());
  for (Index first : examples) {
    Index end = first + 1;
    for (std::size_t level = 0; level < offsets.size(); ++level) {
      const std::vector<Index>& from = offsets[level];
      std::vector<Index>& to = some.offsets[level];
      for (Index item = first; item < end; ++item) {
        to.push_back(to.back() + from[item + 1] - from[item]);
      }
      first = from[first];
      end = from[end];
    }
    const auto copy = [&](const auto& from, auto& to) {
      if (from.empty()) return;
      const Index each = std::ssize(from) / std::ssize(ids);
      to.insert(to.end(), from.begin() + first * each, from.begin() + end * each);
    };
    copy(ids, some.ids);
    copy(keys, some.keys);
    copy(numbers, some.numbers);
  }
  return some;
}

void Ragged::clear() {
  for (std::vector<Index>& level : offsets) level.resize(1);
  ids.clear();
  keys.clear();
  numbers.clear();
}

}  // namespace troupe::data
