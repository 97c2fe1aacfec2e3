#pragma once

#include <span>
#include <vector>

#include "api/model_state.h"

namespace troupe::api::detail {

/// Rows of a split parameter that a worker wants outside a step.
struct RowRequest {
  int reader = 0;
  const ModelState* model = nullptr;
  int parameter = 0;
  std::vector<Index> rows;
};

/// All ranks call this with the same requests, of which each reader has one. Each owner sends the
/// rows that it has, in one round. Returns this rank's rows in the order that it asked for.
Tensor exchange_rows(std::span<const RowRequest> requests, WorkerState& worker);

}  // namespace troupe::api::detail
