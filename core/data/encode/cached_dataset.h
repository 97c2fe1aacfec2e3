#pragma once

// Data sets that are tokenised once, into a file of the cache. Small ones, and pipes, go to memory.

#include "core/data/encode/dataset.h"
#include "core/data/io/cache.h"

namespace troupe::data {

/// Also fills in the encoding, as build_vocabularies does.
Dataset load_training_set(const Source& source, Encoding& encoding, const GivenTokens& given,
                          const Cache& cache);

Dataset load_scored_set(const Source& source, const Encoding& encoding, const Cache& cache);

}  // namespace troupe::data
