#pragma once

#include <optional>
#include <span>

#include "dist/comm/communicator.h"

namespace troupe::comm {

/// How many whole cores this rank can count on. All ranks call this, each with the numbers of the
/// cores that it may run on, and with any quota, in cores, that it shares with its host's ranks.
///
/// Each core is divided among the ranks that may run on it. So it does not matter who bound them,
/// or how: to cores of their own, to a socket, or not at all.
int share_of_cores(Communicator& ranks, std::span<const int> cores, std::optional<Index> quota);

}  // namespace troupe::comm
