#pragma once

#include <span>

#include "core/graph/graph.h"

namespace troupe {

/// Extends the graph with a cheaper way to the same values, and replaces each with its new form.
/// Null ones stay. Each op is asked for its own: see Op::simplify.
///
/// It comes before differentiation, so that the backward pass is cheaper too, and after
/// `extract_step`, which needs the ops as they were written.
void simplify(std::span<Value* const> values);

}  // namespace troupe
