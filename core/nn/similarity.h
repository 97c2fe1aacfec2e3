#pragma once

#include "core/graph/graph.h"

namespace troupe::nn {

/// For each row of a, the cosine of its angle with that of b. A length under 1e-8 counts as that,
/// so a row of zeros gives 0.
Value cosine(Value a, Value b);

}  // namespace troupe::nn
