#include "core/base/cgroup.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace troupe {
namespace {

// Version 1 writes "no limit" as the largest number of whole pages.
constexpr Index kNoMemoryLimit = Index{1} << 62;

bool lists(const std::string& list, const std::string& controller) {
  return ("," + list + ",").find("," + controller + ",") != std::string::npos;
}

/// The kernel writes a space in a mount's path as \040.
Path unescape_mount_path(std::string text) {
  for (std::size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at) {
    if (text.size() - at < 4) break;
    const int code = ((text[at + 1] - '0') * 64) + ((text[at + 2] - '0') * 8) + text[at + 3] - '0';
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

struct Membership {
  bool is_v1 = false;
  Path path;  ///< From the top of the hierarchy.
};

/// A controller is in a version 1 hierarchy that names it, or else in the one of version 2.
Membership membership_of(const Path& root, const std::string& controller) {
  Membership found;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, names, path; std::getline(lines, id, ':') &&
                                    std::getline(lines, names, ':') && std::getline(lines, path);) {
    if (lists(names, controller)) return {true, path};
    if (names.empty()) found.path = path;
  }
  return found;
}

/// Of this process's cgroup and its ancestors, as far up as they are mounted.
std::vector<Path> cgroup_folders(const Path& root, const std::string& controller) {
  const Membership own = membership_of(root, controller);
  std::vector<Path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE TOP PLACE OPTIONS [TAG]... - TYPE SOURCE CONTROLLERS
    std::istringstream stream(line);
    const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
    if (words.size() < 10 || words.end()[-3] != (own.is_v1 ? "cgroup" : "cgroup2")) continue;
    if (own.is_v1 && !lists(words.back(), controller)) continue;
    // A container may have only its own part of the hierarchy mounted.
    const Path below = own.path.lexically_relative(unescape_mount_path(words[3]));
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / unescape_mount_path(words[4]).relative_path());
    for (const Path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

/// 0 for a file that is not there, and for "max".
Index first_number_in(const Path& file) {
  Index number = 0;
  std::ifstream(file) >> number;
  return number;
}

}  // namespace

std::optional<Index> cgroup_cpu_limit(const Path& root) {
  std::optional<Index> least;
  for (const Path& folder : cgroup_folders(root, "cpu")) {
    Index quota = first_number_in(folder / "cpu.cfs_quota_us");
    Index period = first_number_in(folder / "cpu.cfs_period_us");
    std::ifstream(folder / "cpu.max") >> quota >> period;
    if (quota <= 0 || period <= 0) continue;
    const Index cores = ceil_div(quota, period);
    least = std::min(cores, least.value_or(cores));
  }
  return least;
}

std::optional<Index> cgroup_memory_limit(const Path& root) {
  Index least = kNoMemoryLimit;
  for (const Path& folder : cgroup_folders(root, "memory")) {
    for (const char* name : {"memory.limit_in_bytes", "memory.max"}) {
      if (const Index bytes = first_number_in(folder / name); bytes > 0) {
        least = std::min(least, bytes);
      }
    }
  }
  return least < kNoMemoryLimit ? std::optional(least) : std::nullopt;
}

}  // namespace troupe
