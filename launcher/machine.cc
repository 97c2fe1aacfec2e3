#include "launcher/machine.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <optional>
#include <thread>
#include <vector>

#include "core/base/cgroup.h"
#include "core/base/environment.h"
#include "core/base/parse.h"
#include "dist/comm/core_share.h"

namespace troupe::launcher {
namespace {

constexpr int kMostDefaultThreads = 8;

/// The numbers of the cores in this process's affinity mask.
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

}  // namespace

const std::string& this_program() {
  static const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  return path;
}

int usable_cores() {
  const Index cores = std::ssize(allowed_cores());
  return static_cast<int>(std::min(cores, cgroup_cpu_limit().value_or(cores)));
}

int share_of_cores(comm::Communicator& ranks) {
  return std::max(comm::share_of_cores(ranks, allowed_cores(), cgroup_cpu_limit()), 1);
}

int default_threads(int cores) { return std::min(cores, kMostDefaultThreads); }

int terminal_columns() {
  if (const std::optional<int> passed = parse<int>(environment(kColumnsVariable).value_or(""))) {
    return std::max(*passed, 0);
  }
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || environment("TERM") == "dumb") return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace troupe::launcher
