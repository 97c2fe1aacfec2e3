#include "core/base/differences.h"

#include <fmt/ranges.h>

#include <vector>

#include "core/base/message.h"

namespace troupe {

std::string differences(const Facts& first, std::string_view first_place, const Facts& second,
                        std::string_view second_place) {
  constexpr std::size_t kMostShown = 5;
  const auto value_in = [](const Facts& facts, const std::string& name) {
    return facts.contains(name) ? facts.at(name) : "not set";
  };
  Facts all = first;
  all.insert(second.begin(), second.end());
  std::vector<std::string> found;
  for (const auto& [name, either] : all) {
    if (value_in(first, name) == value_in(second, name)) continue;
    found.push_back(fmt::format("{} is {} {} and {} {}", excerpt(name),
                                excerpt(value_in(first, name)), first_place,
                                excerpt(value_in(second, name)), second_place));
  }
  if (found.size() > kMostShown) {
    found[kMostShown] = fmt::format("and {} more", found.size() - kMostShown);
    found.resize(kMostShown + 1);
  }
  return fmt::format("{}", fmt::join(found, "; "));
}

}  // namespace troupe
