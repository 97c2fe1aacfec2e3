#pragma once

#include <string>

#include "core/base/file.h"

namespace troupe::launcher {

/// Where configs/ is installed.
Path shipped_folder();

/// The installed config of this name, if there is one and the path names no file here; otherwise
/// the path.
std::string find_config(const std::string& path);

}  // namespace troupe::launcher
