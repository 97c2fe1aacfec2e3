#pragma once

#include <span>

#include "core/passes/program.h"

namespace troupe {

/// Makes one instruction of element-wise ones that feed each other and have one shape, with the
/// constants that they read and the joins of their results. What passes between them then takes no
/// memory. Results that nothing reads are left out, with the work that only they needed.
void fuse_elementwise(const Graph& graph, std::span<const Value> outputs, Program& program);

}  // namespace troupe
