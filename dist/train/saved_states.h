#pragma once

// The states that streams of running text carry, as a checkpoint holds them.

#include <vector>

#include "core/model/carried_states.h"
#include "core/optim/row_chunk.h"
#include "dist/checkpoint/checkpoint.h"

namespace troupe {

/// The streams are the chunks' ids.
std::vector<RowChunk> to_chunks(const CarriedStates& carried, Stream& stream);

SavedStates read_states(const checkpoint::Checkpoint& checkpoint, std::size_t count);

}  // namespace troupe
