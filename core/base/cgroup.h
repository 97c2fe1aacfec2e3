#pragma once

// The limits that containers, systemd and schedulers put on this process, under cgroup v1 or v2.
// Each is the least over the process's cgroup and those of its ancestors that it can see, and is
// nothing if none sets one. `root` is where /proc and /sys are looked for.

#include <optional>

#include "core/base/dtype.h"
#include "core/base/file.h"

namespace troupe {

/// The quota of processor time, in cores, rounded up.
std::optional<Index> cgroup_cpu_limit(const Path& root = "/");

/// In bytes.
std::optional<Index> cgroup_memory_limit(const Path& root = "/");

}  // namespace troupe
