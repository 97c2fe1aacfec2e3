#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/file.h"

namespace troupe::report {

using Scalars = std::vector<std::pair<std::string, double>>;

/// An event file for TensorBoard, which holds all of its folder's events.
class EventLog {
 public:
  /// Whether to keep an event, by its step and its first tag.
  using Filter = std::function<bool(Index step, std::string_view tag)>;

  /// Those that this class wrote, the oldest first.
  static std::vector<Path> files_in(const Path& folder);

  /// Starts a new file with the events that `keeps` takes from the earlier one, which it empties.
  /// A reader that follows a file never looks back, but it does go on to a newer one.
  EventLog(const Path& folder, const Filter& keeps);

  void add(Index step, const Scalars& scalars);

 private:
  File file_;
};

}  // namespace troupe::report
