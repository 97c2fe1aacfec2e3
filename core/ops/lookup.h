#pragma once

#include "core/graph/graph.h"
#include "kernels/kernels.h"

namespace troupe::ops {

/// pool(x, kind) as one op on the table and the ids, if x is a lookup and there is such an op, or
/// else null. The lookup itself then runs only if something else reads it.
Value fuse_lookup_and_pool(Value x, PoolKind kind);

}  // namespace troupe::ops
