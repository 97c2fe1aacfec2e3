#include "launcher/grid.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/random.h"

namespace troupe::launcher {
namespace {

constexpr std::size_t kMostPoints = 10'000;
constexpr std::size_t kLongestName = 200;  // File systems allow 255 bytes.

std::vector<std::string> split_values(std::string_view list, const std::string& axis) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char letter : list) {
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
    if (letter == ',' && depth == 0) {
      values.emplace_back();
    } else if (letter != ' ' || !values.back().empty()) {
      values.back() += letter;
    }
  }
  if (depth != 0) throw InputError("--vary {}: the brackets do not pair up", axis);
  for (const std::string& value : values) {
    if (std::ranges::count(values, value) == 1) continue;
    throw InputError("--vary {}: '{}' is given twice", axis, value);
  }
  return values;
}

/// Bytes that a shell or a file system would not take as they are become %XX.
std::string name_of(std::vector<std::string> settings) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.,=_+-";
  std::ranges::sort(settings);
  std::string name;
  for (const char letter : fmt::format("{}", fmt::join(settings, ","))) {
    name += kPlain.find(letter) == std::string_view::npos
                ? fmt::format("%{:02X}", static_cast<unsigned char>(letter))
                : std::string(1, letter);
  }
  if (name.size() <= kLongestName) return name;
  return fmt::format("{}-{:016x}", name.substr(0, kLongestName), hash_text(name));
}

}  // namespace

Grid::Grid(std::span<const std::string> axes) : points(1) {
  for (const std::string& axis : axes) {
    const std::size_t equals = axis.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw InputError("--vary {}: expected KEY=A,B,C", axis);
    }
    const std::string key = axis.substr(0, equals);
    if (std::ranges::count(keys, key) > 0) throw InputError("--vary {}: it is given twice", key);
    keys.push_back(key);
    const std::vector<std::string> values = split_values(axis.substr(equals + 1), axis);
    if (points.size() * values.size() > kMostPoints) {
      throw InputError("--vary {}: a sweep has at most {} runs", key, kMostPoints);
    }
    std::vector<Point> longer;
    for (const Point& point : points) {
      for (const std::string& value : values) {
        longer.emplace_back(point).values.push_back(value);
        longer.back().settings.push_back(fmt::format("{}={}", key, value));
      }
    }
    points = std::move(longer);
  }
  for (Point& point : points) point.name = name_of(point.settings);
}

}  // namespace troupe::launcher
