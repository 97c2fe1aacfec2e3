#include "core/base/suggest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/edit_distance.h"

namespace troupe {

std::string suggest(std::string_view unknown, std::span<const std::string> known) {
  if (known.empty()) return "there are none";
  const auto distance = [&](const std::string& name) {
    return edit_distance<std::string_view>(unknown, name);
  };
  const std::string& nearest = *std::ranges::min_element(known, {}, distance);
  if (distance(nearest) <= std::max(unknown.size(), nearest.size()) / 2) {
    return fmt::format("did you mean '{}'?", nearest);
  }
  return fmt::format("the choices are {}", fmt::join(known, ", "));
}

}  // namespace troupe
