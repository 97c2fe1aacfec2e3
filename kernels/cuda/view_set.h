#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/view.h"

namespace troupe::cuda {

/// The memory of some views. A search looks only at those whose addresses reach its own.
class ViewSet {
 public:
  void clear() { extents_.clear(); }
  void add(std::span<const ConstView> views);
  /// It may also say so of views that only interleave, unless they have one stride.
  [[nodiscard]] bool overlaps(std::span<const ConstView> views) const;

 private:
  /// In bytes.
  struct Extent {
    explicit Extent(ConstView view);
    [[nodiscard]] bool overlaps(const Extent& other) const;

    std::intptr_t begin;
    Index pitch;
    Index width;
    std::intptr_t end;
    std::intptr_t reach;  ///< The highest end of this and all before it.
  };

  std::vector<Extent> extents_;  ///< By their beginnings.
};

}  // namespace troupe::cuda
