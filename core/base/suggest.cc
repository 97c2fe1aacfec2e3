#include "core/base/suggest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace troupe {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(costs[j], std::min({replaced, costs[j] + 1, costs[j - 1] + 1}));
    }
  }
  return costs.back();
}

}  // namespace

std::string suggest(std::string_view unknown, std::span<const std::string> known) {
  if (known.empty()) return "there are none";
  const auto distance = [&](const std::string& name) { return edit_distance(unknown, name); };
  const std::string& nearest = *std::ranges::min_element(known, {}, distance);
  if (distance(nearest) <= std::max(unknown.size(), nearest.size()) / 2) {
    return fmt::format("did you mean '{}'?", nearest);
  }
  return fmt::format("the choices are {}", fmt::join(known, ", "));
}

}  // namespace troupe
