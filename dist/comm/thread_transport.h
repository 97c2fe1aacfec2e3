#pragma once

#include <functional>

#include "dist/comm/transport.h"

namespace troupe::comm {

/// Runs a job whose ranks are threads of this process, and returns when all have ended. If a rank
/// throws, the ranks that wait for it fail at once, and its exception comes out here.
void run_on_threads(int ranks, const std::function<void(Transport&)>& body);
/// The same with a rank for each entry, which acts as if it were on that host.
void run_on_threads(std::span<const int> hosts, const std::function<void(Transport&)>& body);

}  // namespace troupe::comm
