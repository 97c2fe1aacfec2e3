#include "core/data/batch/shuffle.h"

#include <numeric>
#include <unordered_map>

#include "core/base/activity.h"

namespace troupe::data {

std::vector<Index> shuffled_stretch(Index count, RandomKey key, Index first, Index end) {
  std::vector<Index> stretch(end - first);
  if (end - first == count) {
    std::iota(stretch.begin(), stretch.end(), 0);
    shuffle(stretch, key);
    return stretch;
  }
  // The swaps are undone from the last to the first, following each place of the stretch back to
  // where its number started. A swap below `first` moves none of them.
  std::unordered_map<Index, Index> followed(stretch.size());  // From where it is to what it is.
  std::vector<bool> is_followed(count);
  for (Index high = first; high < count; ++high) {
    note_progress();
    const auto low = static_cast<Index>(key.with(high + 1).below(high + 1));
    if (is_followed[low]) {
      auto moved = followed.extract(low);
      moved.key() = high;
      followed.insert(std::move(moved));
      is_followed[low] = false;
      is_followed[high] = true;
    }
    if (high < end) {
      followed.emplace(low, high - first);
      is_followed[low] = true;
    }
  }
  for (const auto& [number, place] : followed) stretch[place] = number;
  return stretch;
}

}  // namespace troupe::data
