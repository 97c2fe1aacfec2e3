#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "core/data/formats/record_batch.h"
#include "core/data/io/external_sort.h"
#include "core/data/io/instant.h"

namespace troupe::data {

struct Event {
  Instant time;
  std::string_view record;  ///< Its row of the log. See packed_record.h.
};

/// Takes rows of events in any order, and gives each user's history.
class EventLog {
 public:
  using Visitor = std::function<void(std::string_view user, std::span<const Event> history)>;

  /// The columns that a batch of events starts with.
  enum Column : std::uint8_t { kUser, kItem, kTime };

  static constexpr std::size_t kSortingMib = 64;
  static constexpr std::size_t kLongestHistoryMib = 128;

  /// What does not fit in `memory` goes to the folder for temporary files.
  explicit EventLog(std::size_t memory = kSortingMib << 20);

  void add(const RecordBatch& events);

  /// Users come in order of their names' length and then of their names, which for whole numbers is
  /// the order of those. A history is in order of time, and of the rows where times tie.
  void for_each_history(const Visitor& visit) &&;

 private:
  Instant time_of(std::string_view text);

  ExternalSort sorter_;
  std::optional<bool> has_dates_;  ///< Rather than numbers.
};

}  // namespace troupe::data
