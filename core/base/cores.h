#pragma once

#include <vector>

namespace troupe {

/// The numbers of the cores in this process's affinity mask.
std::vector<int> allowed_cores();

/// The cores that this process may use, within its affinity mask and its cgroup's quota.
int usable_cores();

/// For computing on so many cores. It stops at 8, past which a time step is too short to split and
/// more workers are the better use of cores.
int default_threads(int cores = usable_cores());

}  // namespace troupe
