#include "core/base/suggest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/edit_distance.h"
#include "core/base/message.h"

namespace troupe {

std::string suggest(std::string_view unknown, std::span<const std::string> known) {
  constexpr std::size_t kMostChoices = 50;
  if (known.empty()) return "there are none";
  // A distance costs the product of the lengths, so it is taken between what is shown.
  const std::string wrong = excerpt(unknown);
  std::vector<std::string> names(known.size());
  std::ranges::transform(known, names.begin(), excerpt);
  const auto distance = [&](const std::string& name) { return edit_distance(wrong, name); };
  const std::string& nearest = *std::ranges::min_element(names, {}, distance);
  if (distance(nearest) <= std::max(wrong.size(), nearest.size()) / 2) {
    return fmt::format("did you mean '{}'?", nearest);
  }
  if (names.size() > kMostChoices) {
    names[kMostChoices] = fmt::format("and {} more", names.size() - kMostChoices);
    names.resize(kMostChoices + 1);
  }
  return fmt::format("the choices are {}", fmt::join(names, ", "));
}

}  // namespace troupe
