#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/optim/row_chunk.h"
#include "core/tensor/tensor.h"

namespace troupe {

namespace checkpoint {
class Checkpoint;
}

/// The recurrent states of some streams of running text, after a window. They never change, so a
/// checkpoint can read them while the next window is computed.
struct StreamStates {
  std::vector<Index> streams;
  std::vector<Tensor> states;  ///< For each carried state of the network, a row for each stream.
};

using CarriedStates = std::vector<std::shared_ptr<const StreamStates>>;

/// For a checkpoint, with the streams as the ids.
std::vector<RowChunk> to_chunks(const CarriedStates& carried, Stream& stream);

/// For each carried state, each stream's row, on the host.
using SavedStates = std::vector<std::map<Index, std::vector<double>>>;

SavedStates read_states(const checkpoint::Checkpoint& checkpoint, std::size_t count);

}  // namespace troupe
