#pragma once

#include <span>

#include "dist/control/control.pb.h"

namespace troupe::control {

/// The answer to all ranks of a job: a Start with rank 0's plan, or a Refusal that says how the
/// first rank that differs from rank 0 does so.
Frame settle(std::span<const Join> joins);

}  // namespace troupe::control
