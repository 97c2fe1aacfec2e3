#pragma once

#include <span>
#include <string>
#include <vector>

namespace troupe::launcher {

/// Every combination of some keys' values.
struct Grid {
  struct Point {
    std::vector<std::string> values;    ///< By key.
    std::vector<std::string> settings;  ///< The same, as KEY=VALUE.
    /// For a folder. It follows from the settings alone, so a larger grid finds the same folders.
    std::string name;
  };

  /// From the KEY=A,B,C of each --vary. A comma within brackets or braces is part of its value.
  explicit Grid(std::span<const std::string> axes);

  std::vector<std::string> keys;
  std::vector<Point> points;  ///< The last key changes the fastest.
};

}  // namespace troupe::launcher
