#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/data/formats/event_log.h"
#include "core/data/formats/record_source.h"

namespace troupe::data {

/// Which stretches of a user's history are examples. Training learns from every event of an
/// example, and scoring ranks only its last.
struct EventSplit {
  using Stretch = std::span<const Event>;

  struct Example {
    Stretch events;
    Stretch later;  ///< Events that are scored together with the last of those.
  };

  /// `dropped` of the last events before `test_from` belong to later splits.
  [[nodiscard]] std::vector<Example> examples(Stretch history, Split split,
                                              std::size_t dropped) const;

  /// What a prediction of the next event sees.
  [[nodiscard]] Stretch context(Stretch history) const;

  std::optional<Instant> dev_from;
  std::optional<Instant> test_from;
  std::optional<std::size_t> longest;  ///< At least 2.
  std::size_t targets = 1;  ///< If more, a user has one scored example, for up to so many events.
};

}  // namespace troupe::data
