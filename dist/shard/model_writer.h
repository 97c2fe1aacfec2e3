#pragma once

#include <span>

#include "dist/checkpoint/manifest.h"
#include "dist/shard/route.h"

namespace troupe {

/// Saves the weights into a folder that all ranks see, as one file that does not depend on the
/// placement. All call this, and each writes some stripes of it, one at a time. The earlier weights
/// stay until the new ones have been read back, and a failure is a comm::SharedError.
///
/// Returns the file's fingerprint, on rank 0.
checkpoint::Fingerprint write_weights(const RouteContext& context, std::span<const Loan> loans,
                                      const Path& path);

}  // namespace troupe
