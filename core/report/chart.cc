#include "core/report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace troupe::report {
namespace {

constexpr double kWidth = 360;
constexpr double kHeight = 220;
constexpr double kLeft = 56;
constexpr double kRight = kWidth - 16;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 34;
constexpr std::size_t kMostPoints = 300;
constexpr std::size_t kMostDots = 40;

/// The means of runs of neighbours, so that a page's size does not follow a run's length.
std::vector<Point> thinned(std::span<const Point> points) {
  const std::size_t count = std::min(points.size(), kMostPoints);
  std::vector<Point> means(count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t begin = points.size() * index / count;
    const std::size_t size = points.size() * (index + 1) / count - begin;
    for (const auto& [step, value] : points.subspan(begin, size)) {
      means[index].step += step / static_cast<double>(size);
      means[index].value += value / static_cast<double>(size);
    }
  }
  return means;
}

/// A range of round numbers, laid between two pixels.
class Axis {
 public:
  Axis(double low, double high, double from, double to) : from_(from), to_(to) {
    const double size = std::max(std::abs(low), std::abs(high));
    if (high - low <= size * 1e-4) {
      const double margin = size == 0 ? 1 : size / 10;
      low -= margin;
      high += margin;
    }
    const double rough = (high - low) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= rough * 0.999) tick_ = factor * power;
    }
    first_ = std::floor(low / tick_);
    // The bounds hold for values so large or so small that the arithmetic above is not finite.
    const double gaps = std::ceil(high / tick_) - first_;
    gaps_ = gaps >= 1 && gaps <= 10 ? static_cast<int>(gaps) : 1;
  }

  [[nodiscard]] double pixel(double value) const {
    return std::lerp(from_, to_, (value / tick_ - first_) / gaps_);
  }

  [[nodiscard]] std::vector<double> ticks() const {
    std::vector<double> values;
    for (int gap = 0; gap <= gaps_; ++gap) values.push_back((first_ + gap) * tick_);
    return values;
  }

 private:
  double from_;
  double to_;
  double tick_ = 1;
  double first_ = 0;  ///< In ticks.
  int gaps_ = 1;
};

std::string label_of(double value) {
  const double size = std::abs(value);
  if (size >= 1e6 && size < 1e9) return fmt::format("{:.5g}M", value / 1e6);
  if (size >= 1e4 && size < 1e6) return fmt::format("{:.5g}k", value / 1e3);
  return fmt::format("{:.5g}", value);
}

std::string draw_axes(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double value : y.ticks()) {
    svg += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                       R"(<text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4}</text>)",
                       kLeft, kRight, y.pixel(value), kLeft - 6, label_of(value));
  }
  constexpr std::string_view kCentred = R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)";
  for (const double step : x.ticks()) {
    svg += fmt::format(kCentred, x.pixel(step), kBottom + 15, label_of(step));
  }
  return svg + fmt::format(kCentred, (kLeft + kRight) / 2, kHeight - 4, "step");
}

std::string draw_line(std::span<const Point> points, const Axis& x, const Axis& y) {
  std::string corners;
  std::string dots;
  for (const auto& [step, value] : points) {
    corners += fmt::format("{:.1f},{:.1f} ", x.pixel(step), y.pixel(value));
    if (points.size() > kMostDots) continue;
    dots += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>step {:.0f}: {:.5g}</title></circle>)",
        x.pixel(step), y.pixel(value), step, value);
  }
  return fmt::format(R"(<polyline points="{}"/>{})", corners, dots);
}

}  // namespace

std::string draw(const Chart& chart) {
  std::vector<std::vector<Point>> lines;
  std::vector<Point> all;
  for (const Series& series : chart.series) {
    const std::vector<Point>& line = lines.emplace_back(thinned(series.points));
    all.insert(all.end(), line.begin(), line.end());
  }
  if (all.empty()) return "";
  const auto [low, high] = std::ranges::minmax(all, {}, &Point::value);
  const Axis x(0, std::max(std::ranges::max(all, {}, &Point::step).step, 5.0), kLeft, kRight);
  const Axis y(low.value, high.value, kBottom, kTop);
  std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}">{})", kWidth, kHeight, draw_axes(x, y));
  for (std::size_t index = 0; index < lines.size(); ++index) {
    svg += fmt::format(R"(<g class="s{}">{}</g>)", index, draw_line(lines[index], x, y));
  }
  return svg + "</svg>";
}

}  // namespace troupe::report
