#pragma once

#include <vector>

#include "core/optim/parameter.h"

namespace troupe {

/// All that the exchange knows of a parameter. It needs no graph.
struct InventoryItem {
  ParameterSpec spec;
  bool is_sparse = false;    ///< It is pulled and trained by rows.
  bool is_searched = false;  ///< Scoring pulls all its rows, in their own order.
};

/// By parameter.
using Inventory = std::vector<InventoryItem>;

}  // namespace troupe
