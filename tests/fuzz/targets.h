#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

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

}  // namespace troupe::test
