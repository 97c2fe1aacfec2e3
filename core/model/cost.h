#pragma once

#include "core/data/batch/batch_order.h"
#include "core/model/network.h"

namespace troupe {

/// In units of one token's products with the weights. It is 0 without multi-head attention.
data::AttentionCost cost_of_attention(const Network& network);

}  // namespace troupe
