#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"

namespace troupe::test {

/// A parser of bytes that nobody vouches for. It may refuse them, and must do nothing worse.
struct FuzzTarget {
  /// Returns whether it took them.
  std::function<bool(std::string_view)> feed;
  /// Inputs that it takes.
  std::function<std::vector<std::string>()> seeds;
};

/// By name.
std::map<std::string, FuzzTarget> fuzz_targets();
/// Those of them that read data, configs and vectors.
std::map<std::string, FuzzTarget> input_targets();
/// The one that reads logs of events, joined tables and nested cells.
FuzzTarget encoder_target();
FuzzTarget event_target();
FuzzTarget prepared_target();

/// An input is several files with this between them.
inline constexpr std::string_view kBetween = "\n@@@@\n";

inline std::string_view take_file(std::string_view& input) {
  const std::string_view file = input.substr(0, input.find(kBetween));
  input.remove_prefix(std::min(input.size(), file.size() + kBetween.size()));
  return file;
}

template <class Parse>
bool is_taken(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace troupe::test
