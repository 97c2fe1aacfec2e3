#pragma once

#include <span>

#include "dist/shard/route.h"

namespace troupe {

/// Saves the weights into a folder that all ranks see. All call this, and each writes from its own
/// shares, a small piece at a time, into one file that does not depend on the placement. The
/// earlier weights stay until all have succeeded, and a failure is a comm::SharedError.
void write_weights(const RouteContext& context, std::span<const Loan> loans, const Path& path);

}  // namespace troupe
