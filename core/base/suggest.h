#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// The end of a message about an unknown name: the nearest known name if one is near, or else the
/// names there are.
std::string suggest(std::string_view unknown, std::span<const std::string> known);

/// The same, among the first of each pair, such as the keys of a map.
template <class Pairs>
std::string suggest_key(std::string_view unknown, const Pairs& pairs) {
  std::vector<std::string> known;
  known.reserve(pairs.size());
  for (const auto& [key, value] : pairs) known.push_back(key);
  return suggest(unknown, known);
}

}  // namespace troupe
