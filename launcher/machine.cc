#include "launcher/machine.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "core/base/cgroup.h"
#include "core/base/environment.h"
#include "core/base/parse.h"
#include "dist/comm/core_share.h"

namespace troupe::launcher {

const std::string& this_program() {
  static const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  return path;
}

int share_of_cores(comm::Communicator& ranks) {
  return std::max(comm::share_of_cores(ranks, allowed_cores(), cgroup_cpu_limit()), 1);
}

int terminal_columns() {
  if (const std::optional<int> passed = parse<int>(environment(kColumnsVariable).value_or(""))) {
    return std::max(*passed, 0);
  }
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || environment("TERM") == "dumb") return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace troupe::launcher
