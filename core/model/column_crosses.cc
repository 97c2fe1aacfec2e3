#include "core/model/column_crosses.h"

#include "core/base/random.h"

namespace troupe {

ColumnCrosses::ColumnCrosses(Index columns, Index most, Index bucket_count)
    : buckets(bucket_count) {
  for (Index distance = 0; distance < columns; ++distance) {
    for (Index column = 0; column + distance < columns && size() < most; ++column) {
      offsets.push_back(static_cast<Index>(RandomKey(column).with(distance).below(buckets)));
      left.push_back(column);
      right.push_back(column + distance);
    }
  }
}

std::vector<Index> ColumnCrosses::hash(std::span<const Index> ids, Index columns) const {
  std::vector<Index> all;
  all.reserve(ids.size() / columns * size());
  for (; !ids.empty(); ids = ids.subspan(columns)) {
    for (Index pair = 0; pair < size(); ++pair) {
      all.push_back(
          (ids[left[pair]] * kLeftFactor + ids[right[pair]] * kRightFactor + offsets[pair]) %
          buckets);
    }
  }
  return all;
}

}  // namespace troupe
