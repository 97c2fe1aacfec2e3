#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/tensor/tensor.h"

namespace troupe {

/// The recurrent states of some streams of running text, after a window. Unless its step is skipped
/// they never change, so a checkpoint can read them while the next window is computed.
struct StreamStates {
  std::vector<Index> streams;
  std::vector<Tensor> states;  ///< For each carried state of the network, a row for each stream.
};

using CarriedStates = std::vector<std::shared_ptr<const StreamStates>>;

/// For each carried state, each stream's row, on the host.
using SavedStates = std::vector<std::map<Index, std::vector<double>>>;

}  // namespace troupe
