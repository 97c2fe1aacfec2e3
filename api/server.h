#pragma once

#include <memory>

#include "api/worker_state.h"

namespace troupe::api::detail {

/// A parameter server's part in a program's job. It runs none of the program, and makes each call
/// that the workers announce on its own share of their models, until they end.
void serve(const std::shared_ptr<WorkerState>& server);

}  // namespace troupe::api::detail
