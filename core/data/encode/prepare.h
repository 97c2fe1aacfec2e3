#pragma once

// Files become prepared data in three passes, each on all threads. The first reads the files into
// chunks. The second counts the chunks' tokens and numbers, and the third gives them their final
// ids. What the threads find is merged in the order of the chunks, so the result is the same on any
// number of threads and ranks, however the files are cut.

#include "core/data/encode/preparation.h"
#include "core/data/io/cache.h"

namespace troupe::data {

/// Writes what PreparedData reads.
void prepare(const Preparation& preparation, const Workshop& workshop, BlockWriter& writer);

BlockFilePtr prepare_in_memory(Preparation preparation);

}  // namespace troupe::data
