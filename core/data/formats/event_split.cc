#include "core/data/formats/event_split.h"

#include <algorithm>

#include "core/base/error.h"

namespace troupe::data {
namespace {

using Stretch = EventSplit::Stretch;

/// Each scored event repeats those before it, so their total grows with the square of a history.
constexpr std::size_t kMostRepeatedEvents = 50'000'000;

Stretch events_before(Stretch history, std::optional<Instant> instant) {
  if (!instant) return history;
  return {history.begin(), std::ranges::lower_bound(history, *instant, {}, &Event::time)};
}

Stretch last_events(Stretch history, std::optional<std::size_t> most) {
  return history.last(std::min(history.size(), most.value_or(history.size())));
}

/// Each event from an instant on, or else the last one, with those before it.
std::vector<EventSplit::Example> scored_stretches(Stretch history, std::optional<Instant> from,
                                                  const EventSplit& split) {
  const std::optional<std::size_t> longest = split.longest;
  const std::size_t first = from ? events_before(history, from).size()
                                 : history.size() - std::min(split.targets, history.size());
  if (split.targets > 1 && first < history.size()) {
    const Stretch later = history.subspan(first + 1);
    return {{last_events(history.first(first + 1), longest),
             later.first(std::min(split.targets - 1, later.size()))}};
  }
  std::vector<EventSplit::Example> stretches;
  std::size_t events = 0;
  for (std::size_t last = first; last < history.size(); ++last) {
    events += stretches.emplace_back(last_events(history.first(last + 1), longest)).events.size();
    if (longest || events <= kMostRepeatedEvents) continue;
    throw InputError(
        "there are {} events, too many to score each with all those before it; set "
        "data.longest_history",
        history.size());
  }
  return stretches;
}

}  // namespace

std::vector<EventSplit::Example> EventSplit::examples(Stretch history, Split split,
                                                      std::size_t dropped) const {
  if (split == Split::kEvaluation) return scored_stretches(history, test_from, *this);
  history = events_before(history, test_from);
  history = history.first(history.size() - std::min(dropped, history.size()));
  if (split == Split::kDev) return scored_stretches(history, dev_from, *this);

  // Cut from the end, so that the latest events have the most before them.
  std::vector<Example> pieces;
  for (history = events_before(history, dev_from); !history.empty();) {
    pieces.push_back({last_events(history, longest)});
    history = history.first(history.size() - pieces.back().events.size());
  }
  std::ranges::reverse(pieces);
  return pieces;
}

Stretch EventSplit::context(Stretch history) const {
  return longest ? last_events(history, *longest - 1) : history;
}

}  // namespace troupe::data
