#pragma once

#include <string>
#include <vector>

namespace troupe::report {

struct Point {
  double step = 0;
  double value = 0;
};

struct Series {
  std::string name;
  std::vector<Point> points;  ///< Finite, and in order of step.
};

struct Chart {
  std::string title;
  std::vector<Series> series;
};

/// The axes and the lines as SVG, in which series N has the class `sN`. It holds no text but
/// numbers, and is empty if there are no points.
std::string draw(const Chart& chart);

}  // namespace troupe::report
