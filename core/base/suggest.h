#pragma once

#include <span>
#include <string>
#include <string_view>

namespace troupe {

/// The end of a message about an unknown name: the nearest known name if one is near, or else the
/// names there are.
std::string suggest(std::string_view unknown, std::span<const std::string> known);

}  // namespace troupe
