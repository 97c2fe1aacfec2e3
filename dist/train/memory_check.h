#pragma once

#include "dist/train/rendezvous.h"

namespace troupe {

/// All ranks call this before they make their weights. Throws a comm::SharedError if the ranks of a
/// host would together take more memory than it or their cgroup has.
void check_memory(const Job& job, const Rendezvous& rendezvous, Rank rank);

}  // namespace troupe
