#include "core/data/io/external_sort.h"

#include <algorithm>
#include <cstring>
#include <queue>
#include <utility>

#include "core/base/activity.h"

namespace troupe::data {
namespace {

constexpr std::size_t kSpillChunkBytes = 1 << 20;
constexpr std::size_t kLeastRunBufferBytes = 4 << 10;

struct SortedSizes {
  std::uint32_t key = 0;
  std::uint32_t value = 0;
};

/// A view of the record that starts at some byte.
struct SortedRecord {
  explicit SortedRecord(const char* start) : body(start + sizeof(SortedSizes)) {
    std::memcpy(&sizes, start, sizeof(sizes));
  }

  [[nodiscard]] std::string_view key() const { return {body, sizes.key}; }
  [[nodiscard]] std::string_view value() const { return {body + sizes.key, sizes.value}; }
  [[nodiscard]] std::size_t bytes() const { return sizeof(sizes) + sizes.key + sizes.value; }

  SortedSizes sizes;
  const char* body;
};

/// Reads a run of the scratch file, a buffer at a time.
class SortedRun {
 public:
  SortedRun(const File& file, std::int64_t begin, std::int64_t end, std::size_t buffer_bytes)
      : file_(&file), unread_(begin), end_(end), buffer_bytes_(buffer_bytes) {
    load_front();
  }

  [[nodiscard]] bool is_done() const { return front_ == buffer_.size(); }
  [[nodiscard]] SortedRecord front() const { return SortedRecord(&buffer_[front_]); }

  void pop() {
    front_ += front().bytes();
    load_front();
  }

 private:
  void load_front() {
    load(sizeof(SortedSizes));
    if (!is_done()) load(front().bytes());
  }

  void load(std::size_t bytes) {
    if (buffer_.size() - front_ >= bytes) return;
    buffer_.erase(0, std::exchange(front_, 0));
    const std::size_t kept = buffer_.size();
    const std::size_t more =
        std::min<std::size_t>(std::max(bytes, buffer_bytes_) - kept, end_ - unread_);
    buffer_.resize(kept + more);
    file_->read_at(unread_, std::as_writable_bytes(std::span(buffer_).last(more)));
    unread_ += static_cast<std::int64_t>(more);
  }

  const File* file_;
  std::int64_t unread_;
  std::int64_t end_;
  std::size_t buffer_bytes_;
  std::string buffer_;
  std::size_t front_ = 0;
};

}  // namespace

void ExternalSort::add(std::string_view key, std::string_view value) {
  const SortedSizes sizes{static_cast<std::uint32_t>(key.size()),
                          static_cast<std::uint32_t>(value.size())};
  const std::size_t bytes = held_.size() + sizeof(sizes) + key.size() + value.size();
  if (!held_.empty() && bytes + starts_.size() * sizeof(std::size_t) > memory_) spill();
  // Pages that are never written cost nothing, and growth by doubling would hold two copies.
  if (held_.empty()) held_.reserve(memory_);
  starts_.push_back(held_.size());
  held_.append(reinterpret_cast<const char*>(&sizes), sizeof(sizes)).append(key).append(value);
}

void ExternalSort::sort_held() {
  std::ranges::sort(starts_, [&](std::size_t left, std::size_t right) {
    const int order = SortedRecord(&held_[left]).key().compare(SortedRecord(&held_[right]).key());
    return order == 0 ? left < right : order < 0;
  });
}

void ExternalSort::spill() {
  if (!scratch_) scratch_.emplace(File::scratch(scratch_folder_));
  File& scratch = *scratch_;
  sort_held();
  std::string chunk;
  for (const std::size_t start : starts_) {
    chunk.append(held_, start, SortedRecord(&held_[start]).bytes());
    if (chunk.size() < kSpillChunkBytes) continue;
    note_progress();
    scratch.write(chunk);
    chunk.clear();
  }
  scratch.write(chunk);
  run_bounds_.push_back(run_bounds_.back() + std::ssize(held_));
  held_.clear();
  starts_.clear();
}

void ExternalSort::finish(const Visitor& visit) && {
  if (!scratch_) {
    sort_held();
    for (const std::size_t start : starts_) {
      note_progress();
      const SortedRecord record(&held_[start]);
      visit(record.key(), record.value());
    }
    return;
  }
  spill();
  held_.shrink_to_fit();
  starts_.shrink_to_fit();

  const std::size_t count = run_bounds_.size() - 1;
  const std::size_t buffer_bytes =
      std::clamp(memory_ / count, kLeastRunBufferBytes, kSpillChunkBytes);
  std::vector<SortedRun> runs;
  const auto comes_later = [&](std::size_t left, std::size_t right) {
    const int order = runs[left].front().key().compare(runs[right].front().key());
    return order == 0 ? left > right : order > 0;
  };
  std::priority_queue<std::size_t, std::vector<std::size_t>, decltype(comes_later)> fronts(
      comes_later);
  for (std::size_t run = 0; scratch_ && run < count; ++run) {
    runs.emplace_back(*scratch_, run_bounds_[run], run_bounds_[run + 1], buffer_bytes);
    fronts.push(run);
  }
  while (!fronts.empty()) {
    note_progress();
    const std::size_t run = fronts.top();
    fronts.pop();
    visit(runs[run].front().key(), runs[run].front().value());
    runs[run].pop();
    if (!runs[run].is_done()) fronts.push(run);
  }
}

}  // namespace troupe::data
