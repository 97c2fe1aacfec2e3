#include "launcher/machine.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include "core/base/dtype.h"
#include "core/base/environment.h"
#include "core/base/parse.h"

namespace troupe::launcher {
namespace {

constexpr int kMostDefaultThreads = 8;

std::optional<int> count_in(const char* variable) {
  const int count = parse<int>(environment(variable).value_or("")).value_or(0);
  return count > 0 ? std::optional(count) : std::nullopt;
}

/// All the cores of the machine, or of the container.
int machine_cores() {
  const int cores = std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
  Index quota = 0;
  Index period = 0;
  // It starts with "max" if there is no quota.
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;
  return quota > 0 && period > 0 ? static_cast<int>(std::min<Index>(cores, ceil_div(quota, period)))
                                 : cores;
}

}  // namespace

const std::string& this_program() {
  static const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  return path;
}

int usable_cores() {
  cpu_set_t mask;
  if (::sched_getaffinity(0, sizeof mask, &mask) != 0) return machine_cores();
  return std::min(CPU_COUNT(&mask), machine_cores());
}

int default_threads() {
  // A rank that mpirun bound to cores of its own has them all; otherwise it shares them.
  const bool is_bound = environment("OMPI_MCA_orte_bound_at_launch").has_value();
  const int neighbours = count_in("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(1);
  const int share =
      std::min(usable_cores(), (is_bound ? machine_cores() : usable_cores()) / neighbours);
  return std::clamp(share, 1, kMostDefaultThreads);
}

int terminal_columns() {
  if (const std::optional<int> passed = count_in(kColumnsVariable)) return *passed;
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || environment("TERM") == "dumb") return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace troupe::launcher
