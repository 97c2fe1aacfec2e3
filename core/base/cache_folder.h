#pragma once

#include <filesystem>

#include "core/base/environment.h"

namespace troupe {

/// Where the user keeps what Troupe can make again.
inline std::filesystem::path cache_folder() {
  using std::filesystem::path;
  const path given = environment("XDG_CACHE_HOME").value_or("");
  return (given.is_absolute() ? given : path(environment("HOME").value_or("/")) / ".cache") /
         "troupe";
}

}  // namespace troupe
