#include "core/base/profile.h"

namespace troupe::profile {
namespace {

Track*& current_track() {
  thread_local Track* track = nullptr;
  return track;
}

}  // namespace

Track::Current::Current(Track* track) : before_(std::exchange(current_track(), track)) {}

Track::Current::~Current() { current_track() = before_; }

Span::Span(Category category, std::string_view name) : track_(current_track()) {
  if (track_ == nullptr) return;
  auto& [key, total] = *track_->totals_.try_emplace({category, std::string(name)}).first;
  outer_ = std::exchange(track_->innermost_, &total);
  event_ = track_->events_.size();
  operations_before_ = total.operations;
  start_ = Clock::now();
  if (event_ < Track::kMostEvents) track_->events_.push_back({&key, start_});
}

Span::~Span() {
  if (track_ == nullptr) return;
  const Clock::duration length = Clock::now() - start_;
  Track::Total& total = *std::exchange(track_->innermost_, outer_);
  if (event_ < Track::kMostEvents) {
    track_->events_[event_].length = length;
    track_->events_[event_].operations = total.operations - operations_before_;
  }
  ++total.count;
  total.time += length;
  if (outer_ != nullptr) outer_->time -= length;
}

void count_operations(Index operations) {
  const Track* track = current_track();
  if (track != nullptr && track->innermost_ != nullptr) track->innermost_->operations += operations;
}

}  // namespace troupe::profile
