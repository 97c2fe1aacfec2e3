#include "core/base/cores.h"

#include <sched.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "core/base/cgroup.h"

namespace troupe {

std::vector<int> allowed_cores() {
  std::vector<int> cores;
  cpu_set_t mask;
  if (::sched_getaffinity(0, sizeof mask, &mask) != 0) {  // It has more than the set can hold.
    cores.resize(std::max(std::thread::hardware_concurrency(), 1U));
    std::iota(cores.begin(), cores.end(), 0);
    return cores;
  }
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

int usable_cores() {
  const Index cores = std::ssize(allowed_cores());
  return static_cast<int>(std::min(cores, cgroup_cpu_limit().value_or(cores)));
}

int default_threads(int cores) {
  constexpr int kMostDefaultThreads = 8;
  return std::min(cores, kMostDefaultThreads);
}

}  // namespace troupe
