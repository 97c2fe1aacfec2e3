#pragma once

#include <string>
#include <thread>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/seconds.h"

namespace troupe {

/// A lock between processes, on one host or on several that share a file system.
///
/// `flock` is not enough there. NFS keeps the lock of a host that died for a minute and a half, or
/// in version 3 until that host is back, and some mounts grant one to each host. So the holder also
/// writes its name into the file and keeps touching it, and one on another host that has fallen
/// silent loses the lock.
class FileLock {
 public:
  /// How long to wait for a holder.
  struct Patience {
    Seconds while_it_runs{};
    /// After that, one on another host loses the lock. One on this host is only suspended.
    Seconds while_it_is_silent{};
  };

  class Held : public Error {
   public:
    using Error::Error;
  };

  /// Throws Held when its patience runs out.
  FileLock(Path path, Patience patience);
  FileLock(FileLock&&) = delete;
  ~FileLock();

  /// False once another process has taken the lock over.
  [[nodiscard]] bool is_still_mine() const;

 private:
  Path path_;
  File file_;
  std::string signature_;  ///< What the file says while this holds it.
  std::jthread heartbeat_;
};

}  // namespace troupe
