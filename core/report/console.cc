#include "core/report/console.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/activity.h"
#include "core/base/message.h"
#include "core/report/figures.h"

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
  out_ << readable(line) + "\n" << std::flush;
  last_line_ = Clock::now();
}

void Console::show(const Progress& progress) {
  const std::string figures =
      fmt::format("step {}/{}  epoch {}  loss {:.4f}  {} tokens/s  {} left", progress.step,
                  progress.total_steps, progress.epoch, progress.loss,
                  format_count(progress.tokens_per_s), format_duration(progress.seconds_left));
  show(figures, static_cast<double>(progress.step) /
                    static_cast<double>(std::max<Index>(progress.total_steps, 1)));
}

void Console::show(const std::string& figures, double share) {
  const Activity activity(kWhat, Activity::Kind::kTrusted);
  if (columns_ == 0) {
    if (Clock::now() - last_line_ >= kLogPeriod) print(figures);
    return;
  }
  const Index room = std::min(columns_ - std::ssize(figures) - 4, kLongestBar);
  std::string line = figures;
  if (room >= 5) {
    const auto done = static_cast<Index>(static_cast<double>(room) * share);
    line = fmt::format("[{}{}] {}", std::string(done, '#'), std::string(room - done, '.'), figures);
  }
  // A line that wrapped could not be erased.
  out_ << std::string(kEraseLine) + line.substr(0, columns_ - 1) << std::flush;
  has_bar_ = true;
}

void Console::erase_bar() {
  if (std::exchange(has_bar_, false)) out_ << kEraseLine << std::flush;
}

}  // namespace troupe
