#pragma once

#include "core/data/formats/event_split.h"
#include "core/data/formats/format.h"

namespace troupe::data {

/// The time since the user's event before. No file holds this column.
inline constexpr std::string_view kTimeGap = "time_gap";

/// With EventSplit::targets, the column of the items in EventSplit::Example::later.
inline constexpr const char* kLaterItems = "later items";

/// Columns are given by their places in `columns`.
struct EventsSpec {
  struct Join {
    int key = 0;              ///< A column of the log.
    std::string key_heading;  ///< What the table calls it, if that differs from the log.
    std::vector<int> columns;
    std::vector<Path> files;
    Dialect dialect;
  };

  /// Those of EventLog::Column come first. A type is that of one event's cell.
  std::vector<TableColumn> columns;
  std::vector<int> features;  ///< Those that the model reads along with the items.
  std::string items_name;     ///< What the model calls the items.
  std::vector<Join> joins;
  EventSplit split;
};

/// A table with a row for each event. Its records are stretches of users' histories, with the user,
/// each feature, any later items, and last the items.
std::unique_ptr<Format> events_format(EventsSpec spec);

}  // namespace troupe::data
