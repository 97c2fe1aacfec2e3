#pragma once

// A checkpoint knows its run's best weights by their size and the checksum of their header. That
// holds a checksum for each block, so any number of readers can share the check of the rest.

#include "core/base/file.h"
#include "dist/checkpoint/manifest.h"

namespace troupe::checkpoint {

bool has_header(const Path& weights, Fingerprint expected);
/// Whether one reader's share of the blocks has the checksums that the header gives.
bool has_whole_blocks(const Path& weights, int reader, int readers);

/// Both. The first release took the checksum of the whole file, which reader 0 then checks alone.
bool are_whole_weights(const Path& weights, Fingerprint expected, int reader = 0, int readers = 1);

}  // namespace troupe::checkpoint
