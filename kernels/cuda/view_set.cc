#include "kernels/cuda/view_set.h"

#include <algorithm>

namespace troupe::cuda {

ViewSet::Extent::Extent(ConstView view)
    : begin(reinterpret_cast<std::intptr_t>(view.data)),
      pitch(view.stride * size_of(view.dtype)),
      width(view.row_bytes()),
      end(begin + (view.rows - 1) * pitch + width),
      reach(end) {}

bool ViewSet::Extent::overlaps(const Extent& other) const {
  if (std::max(begin, other.begin) >= std::min(end, other.end)) return false;
  if (pitch == 0 || pitch != other.pitch) return true;
  const Extent& first = begin < other.begin ? *this : other;
  const Extent& second = begin < other.begin ? other : *this;
  const Index shift = (second.begin - first.begin) % pitch;
  return shift < first.width || shift + second.width > pitch;
}

void ViewSet::add(std::span<const ConstView> views) {
  for (const ConstView& view : views) {
    if (view.bytes() == 0) continue;
    Extent own(view);
    auto place = std::ranges::upper_bound(extents_, own.begin, {}, &Extent::begin);
    if (place != extents_.begin()) own.reach = std::max(own.end, std::prev(place)->reach);
    place = extents_.insert(place, own) + 1;
    for (; place != extents_.end() && place->reach < own.end; ++place) place->reach = own.end;
  }
}

bool ViewSet::overlaps(std::span<const ConstView> views) const {
  return std::ranges::any_of(views, [&](const ConstView& view) {
    if (view.bytes() == 0) return false;
    const Extent own(view);
    const auto first = std::ranges::upper_bound(extents_, own.begin, {}, &Extent::reach);
    const auto end = std::ranges::lower_bound(first, extents_.end(), own.end, {}, &Extent::begin);
    return std::any_of(first, end, [&](const Extent& other) { return own.overlaps(other); });
  });
}

}  // namespace troupe::cuda
