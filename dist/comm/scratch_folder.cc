#include "dist/comm/scratch_folder.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "core/base/error.h"
#include "core/base/host.h"

namespace troupe::comm {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScratchPrefix = "troupe-scratch-";
constexpr std::size_t kScratchDigits = 12;
// Open MPI 5 maps so much for each rank, and its daemon about as much again. Version 4 takes less.
constexpr std::uintmax_t kMibForEachRank = 16;

std::array<Path, 2> scratch_parents() { return {"/dev/shm", temporary_folder()}; }

Path parent_with_room(int ranks) {
  const std::uintmax_t needed = kMibForEachRank * (ranks + 1);
  std::vector<std::string> findings;
  for (const Path& parent : scratch_parents()) {
    if (::access(parent.c_str(), W_OK) != 0) {
      findings.push_back(fmt::format("{} cannot be written", parent.string()));
      continue;
    }
    std::error_code unknown;
    const fs::space_info space = fs::space(parent, unknown);
    // A tmpfs without a limit gives 0 for all its sizes.
    if (unknown || space.capacity == 0 || space.available >> 20 >= needed) {
      return fs::absolute(parent);
    }
    findings.push_back(fmt::format("{} has {} MiB free", parent.string(), space.available >> 20));
  }
  throw Error(
      "too little shared memory: MPI needs {} MiB on {}, but {}. Enlarge /dev/shm, as with "
      "Docker's --shm-size, or set TMPDIR to a folder with room",
      needed, host_name(), fmt::join(findings, " and "));
}

/// Whoever comes first makes it, so that a folder whose owner was killed before that goes too.
int open_lock_in(const Path& folder) {
  return ::open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
                S_IRUSR | S_IWUSR);
}

bool is_own_scratch(const Path& path) {
  const std::string name = path.filename();
  struct stat status{};
  return name.starts_with(kScratchPrefix) &&
         name.size() == kScratchPrefix.size() + kScratchDigits &&
         name.find_first_not_of("0123456789abcdef", kScratchPrefix.size()) == std::string::npos &&
         ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == ::geteuid();
}

/// The folder is new, so only a job that took it for abandoned can be in the way. Returns -1 then.
int lock_new_folder(const Path& folder) {
  const int lock = open_lock_in(folder);
  if (lock < 0 && errno != ENOENT) {
    throw Error("{}: cannot write in the folder: {}", folder.string(), last_error());
  }
  if (lock < 0) return -1;
  // Where the file system has no locks, no job can take it either.
  const bool is_taken = ::flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (struct stat status{}; !is_taken && ::fstat(lock, &status) == 0 && status.st_nlink > 0) {
    return lock;
  }
  ::close(lock);
  return -1;
}

}  // namespace

ScratchFolder::ScratchFolder(int ranks_on_host) {
  remove_abandoned();  // They may be what fills the room.
  const Path parent = parent_with_room(ranks_on_host);
  while (lock_ < 0) {
    path_ = parent / (std::string(kScratchPrefix) + random_word().substr(0, kScratchDigits));
    if (::mkdir(path_.c_str(), S_IRWXU) != 0) {
      throw Error("{}: cannot make the folder: {}", path_.string(), last_error());
    }
    lock_ = lock_new_folder(path_);
  }
}

ScratchFolder::~ScratchFolder() {
  ::close(lock_);  // First, because NFS keeps a file that is open.
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void ScratchFolder::remove_abandoned() {
  std::error_code ignored;
  for (const Path& parent : scratch_parents()) {
    for (fs::directory_iterator entry(parent, ignored); entry != fs::directory_iterator();
         entry.increment(ignored)) {
      if (!is_own_scratch(entry->path())) continue;
      const int lock = open_lock_in(entry->path());
      if (lock < 0) continue;
      if (::flock(lock, LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry->path(), ignored);
      ::close(lock);
    }
  }
}

}  // namespace troupe::comm
