#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.h"

namespace troupe::ops {

struct RowRun {
  Value source;
  Index first = 0;
  Index count = 0;
};

/// The runs one below another, which the caller knows to be the rows of `layout`. There is at least
/// one, and a single one is not copied.
Value merge_rows(std::span<const RowRun> runs, LayoutId layout);

/// If any terms of a gradient come from `merge_rows`, and are thus zero in most rows, replaces all
/// with their sum, at a cost that follows the rows that were read.
void fuse_scatters(std::vector<Value>& terms);

}  // namespace troupe::ops
