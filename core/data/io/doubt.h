#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "core/base/dtype.h"

namespace troupe::data {

/// Each for a line of its own.
using Warnings = std::vector<std::string>;

/// What a reader had to take a view of, in one or more lines of a file.
struct Doubt {
  /// "FILE:LINE: TEXT (COUNT times in all)", or without a file, the text alone.
  [[nodiscard]] std::string message() const {
    if (file.empty()) return text;
    return fmt::format("{}:{}: {}{}", file, first_line, text,
                       count == 1 ? "" : fmt::format(" ({} times in all)", count));
  }

  std::string file;
  Index first_line = 0;
  std::string text;
  Index count = 1;
};

/// The first place in some lines where a label is written in some way.
struct Spelling {
  Index column = 0;
  std::string label;
  std::string text;
  Index line = 0;
};

}  // namespace troupe::data
