#include "dist/train/console.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/activity.h"

namespace troupe {
namespace {

// A reader that pauses, as `less` does, pauses the run. A restart would not help.
constexpr std::string_view kWhat = "a message";
constexpr auto kLogPeriod = std::chrono::seconds(10);
constexpr Index kLongestBar = 30;
constexpr std::string_view kEraseLine = "\r\x1B[K";

}  // namespace

void Console::print(std::string_view line) {
  const Activity activity(kWhat, Activity::Kind::kTrusted);
  erase_bar();
  out_ << std::string(line) + "\n" << std::flush;
  last_line_ = Clock::now();
}

void Console::show(const Progress& progress) {
  const Activity activity(kWhat, Activity::Kind::kTrusted);
  const std::string figures =
      fmt::format("step {}/{}  epoch {}  loss {:.4f}  {} tokens/s  {} left", progress.step,
                  progress.total_steps, progress.epoch, progress.loss,
                  format_count(progress.tokens_per_s), format_duration(progress.seconds_left));
  if (columns_ == 0) {
    if (Clock::now() - last_line_ >= kLogPeriod) print(figures);
    return;
  }
  const Index room = std::min(columns_ - std::ssize(figures) - 4, kLongestBar);
  std::string line = figures;
  if (room >= 5) {
    const Index done = room * progress.step / std::max<Index>(progress.total_steps, 1);
    line = fmt::format("[{}{}] {}", std::string(done, '#'), std::string(room - done, '.'), figures);
  }
  // A line that wrapped could not be erased.
  out_ << std::string(kEraseLine) + line.substr(0, columns_ - 1) << std::flush;
  has_bar_ = true;
}

void Console::erase_bar() {
  if (std::exchange(has_bar_, false)) out_ << kEraseLine << std::flush;
}

std::string align(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      widths[at] = std::max(widths[at], row[at].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t at = 0; at + 1 < row.size(); ++at) {
      text += fmt::format("{:{}}  ", row[at], widths[at]);
    }
    text += row.back() + "\n";
  }
  return text;
}

std::string format_count(double count) {
  if (count < 999.5) return fmt::format("{:.0f}", count);
  if (count < 999.5e3) return fmt::format("{:.3g}k", count / 1e3);
  if (count < 999.5e6) return fmt::format("{:.3g}M", count / 1e6);
  return fmt::format("{:.3g}G", count / 1e9);
}

std::string format_bytes(double bytes) {
  if (bytes < 999.5) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 999.5) return fmt::format("{:.3g} {}", bytes, unit);
  }
  return fmt::format("{:.2f} TiB", bytes / 1024);
}

std::string format_duration(double seconds) {
  const auto whole = std::llround(std::clamp(seconds, 0.0, 1e12));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace troupe
