#pragma once

#include <string>

#include "core/base/file.h"

namespace troupe::launcher {

/// Where configs/ is installed.
Path shipped_folder();

/// The path as it is, unless it names no file here and one of the installed configs.
std::string find_config(const std::string& path);

}  // namespace troupe::launcher
