#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "kernels/kernels.h"

namespace troupe::ops {

/// pool(x, kind) as one op on the table and the ids, if x is a lookup and there is such an op, or
/// else null. The lookup itself then runs only if something else reads it.
Value fuse_lookup_and_pool(Value x, PoolKind kind);

/// A value as lookup(rows, places), with one row for each of its distinct ids.
struct DistinctRows {
  Value rows;
  Value places;
};

/// If x is a lookup of sequences of ids, in their own order or in time order.
std::optional<DistinctRows> distinct_rows_of(Value x);

}  // namespace troupe::ops
