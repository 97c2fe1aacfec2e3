#pragma once

#include <chrono>
#include <ostream>
#include <string>
#include <string_view>

#include "core/base/dtype.h"

namespace troupe {

struct Progress {
  Index step = 0;
  Index total_steps = 0;
  Index epoch = 0;
  double loss = 0;
  double tokens_per_s = 0;
  double seconds_left = 0;
};

/// Where messages and progress go. On a terminal, a bar is redrawn below the messages; in a log,
/// progress is a plain line now and then.
class Console {
 public:
  /// `columns` is the terminal's width, or 0 if `out` is not one.
  explicit Console(std::ostream& out, int columns = 0) : out_(out), columns_(columns) {}
  Console(Console&&) = delete;
  ~Console() { erase_bar(); }

  void print(std::string_view line);
  void show(const Progress& progress);
  /// `share` of some work is done.
  void show(const std::string& figures, double share);

 private:
  using Clock = std::chrono::steady_clock;

  void erase_bar();

  std::ostream& out_;
  int columns_;
  bool has_bar_ = false;
  Clock::time_point last_line_ = Clock::now();
};

}  // namespace troupe
