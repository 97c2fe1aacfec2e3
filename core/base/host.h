#pragma once

// What this process can ask of its machine.

#include <string>

#include "core/base/file.h"

namespace troupe {

std::string host_name();

/// 128 bits from the system, in hexadecimal.
std::string random_word();

/// The user's TMPDIR, if there is one.
Path temporary_folder(const Path& otherwise = "/tmp");
/// Holds that, or nothing, for ranks, whose TMPDIR the launcher replaces.
inline constexpr const char* kTemporaryVariable = "TROUPE_TMPDIR";

}  // namespace troupe
