#pragma once

// Where a rank's time goes. Nothing is recorded, at the cost of one test, unless a track is
// current.

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/dtype.h"

namespace troupe::profile {

using Clock = std::chrono::steady_clock;

enum class Category : std::uint8_t { kOp, kWork, kWait };

/// The spans of one actor. One thread at a time records on it.
class Track {
 public:
  using Key = std::pair<Category, std::string>;

  struct Total {
    Index count = 0;
    Clock::duration time{};  ///< Without that of the spans inside.
    Index operations = 0;    ///< Likewise.
  };

  struct Event {
    const Key* key = nullptr;
    Clock::time_point start;
    Clock::duration length{};
    Index operations = 0;
  };

  /// Makes a track, or null, the calling thread's for as long as this lives.
  class Current {
   public:
    explicit Current(Track* track);
    Current(Current&&) = delete;
    ~Current();

   private:
    Track* before_;
  };

  /// Later events are only counted in the totals, so that a long run's profile stays small.
  static constexpr std::size_t kMostEvents = 200'000;

  explicit Track(std::string name) : name_(std::move(name)) {}
  Track(Track&&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::map<Key, Total>& totals() const { return totals_; }
  /// By rising start.
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

 private:
  friend class Span;
  friend void count_operations(Index operations);

  std::string name_;
  std::map<Key, Total> totals_;
  std::vector<Event> events_;
  Total* innermost_ = nullptr;
};

/// Its lifetime is an event on the current track. Spans nest.
class Span {
 public:
  Span(Category category, std::string_view name);
  Span(Span&&) = delete;
  ~Span();

  [[nodiscard]] bool is_recorded() const { return track_ != nullptr; }

 private:
  Track* track_;
  Track::Total* outer_ = nullptr;
  std::size_t event_ = 0;
  Index operations_before_ = 0;
  Clock::time_point start_;
};

/// Adds a matrix product's floating-point operations to the innermost span.
void count_operations(Index operations);

}  // namespace troupe::profile
