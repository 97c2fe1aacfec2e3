#pragma once

#include <functional>

#include "dist/comm/communicator.h"

namespace troupe::test {

/// Runs `body` on every rank of one job or of several. Each transport's tests define it.
void on_all_ranks(const std::function<void(comm::Communicator&)>& body);

}  // namespace troupe::test
