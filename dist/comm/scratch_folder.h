#pragma once

#include "core/base/file.h"

namespace troupe::comm {

/// Names the launcher's scratch folder for its ranks. It is there only on the launcher's host.
inline constexpr const char* kScratchVariable = "TROUPE_SCRATCH";

/// A folder for Open MPI's shared-memory files, which goes with this object.
///
/// It holds a lock on a file in the folder. The system drops that however the process ends, and
/// unlike a process id it means the same in every container, so it tells which folders are in use.
class ScratchFolder {
 public:
  /// In /dev/shm, or in the temporary folder if that lacks room for so many ranks. Throws if both
  /// do.
  explicit ScratchFolder(int ranks_on_host);
  ScratchFolder(ScratchFolder&&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const Path& path() const { return path_; }

  /// Removes this user's folders on this host whose owners were killed.
  static void remove_abandoned();

 private:
  Path path_;
  int lock_ = -1;
};

}  // namespace troupe::comm
