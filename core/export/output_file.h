#pragma once

#include "core/base/error.h"
#include "core/base/file.h"

namespace troupe {

/// Returns the path, once a FileReplacement may safely write to it.
inline Path cleared_for_export(const Path& path) {
  namespace fs = std::filesystem;
  // The new file is renamed over the old, which would destroy a device or a pipe.
  if (fs::exists(path) && !fs::is_regular_file(fs::symlink_status(path))) {
    throw InputError("{}: it is there, and is not a plain file", path.string());
  }
  remove_drafts_of(path);
  return path;
}

}  // namespace troupe
