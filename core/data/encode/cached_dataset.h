#pragma once

// Data sets that are prepared once, into a file of the cache. Small ones, and pipes, go to memory.

#include "core/data/encode/dataset.h"
#include "core/data/io/cache.h"

namespace troupe::data {

/// Also gives the encoding the vocabularies, subwords and statistics that it lacks.
Dataset load_training_set(const Source& source, Encoding& encoding, const GivenTokens& given = {},
                          const std::optional<Cache>& cache = {},
                          const PreparationOptions& options = {});

Dataset load_scored_set(const Source& source, const Encoding& encoding,
                        const std::optional<Cache>& cache = {},
                        const PreparationOptions& options = {});

}  // namespace troupe::data
