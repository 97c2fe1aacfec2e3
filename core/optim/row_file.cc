#include "core/optim/row_file.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <new>
#include <utility>

#include "core/base/scattered_reader.h"

namespace troupe {
namespace {

// Direct I/O takes whole blocks of the drive, which are at most this large.
constexpr Index kPageBytes = 4096;
constexpr Index kSmallestSegment = 1 << 20;
constexpr Index kFewestRowsInSegment = 16;
constexpr Index kSegmentsInRead = 4;
constexpr Index kSpareSegments = 4;
constexpr std::uint32_t kNowhere = std::numeric_limits<std::uint32_t>::max();

}  // namespace

RowFile::RowFile(const Path& folder, Index row_bytes)
    : file_(File::scratch(folder)),
      row_bytes_(row_bytes),
      segment_bytes_(round_up(kFewestRowsInSegment * (row_bytes + kIndexBytes), kSmallestSegment)),
      segment_rows_(segment_bytes_ / (row_bytes + kIndexBytes)),
      open_(allocate(segment_bytes_)),
      incoming_(allocate(kSegmentsInRead * segment_bytes_)) {
  static_cast<void>(file_.try_set_direct(true));  // Otherwise the page cache has a copy.
  std::fill_n(open_.get(), segment_bytes_, std::byte());
}

std::byte* RowFile::write(Index place) {
  if (place >= std::ssize(positions_)) positions_.resize(place + 1, kNowhere);
  const Index most_segments = 3 * std::ssize(positions_) / 2 / segment_rows_ + kSpareSegments;
  while (std::ssize(live_rows_) - std::ssize(free_segments_) > most_segments) {
    clean_emptiest_segment();
  }
  return append(place);
}

bool RowFile::has(Index place) const {
  return place >= 0 && place < std::ssize(positions_) && positions_[place] != kNowhere;
}

void RowFile::read(std::span<const Index> places,
                   const std::function<void(Index, const std::byte*)>& take) {
  std::vector<std::pair<Index, Index>> wanted;  // An offset in the file, and a place's number.
  for (Index at = 0; at < std::ssize(places); ++at) {
    if (!has(places[at])) continue;
    const Position position = positions_[places[at]];
    if (position / segment_rows_ == open_segment_) {
      take(at, open_.get() + position % segment_rows_ * row_bytes_);
    } else {
      wanted.emplace_back(offset_of(position), at);
    }
  }
  std::ranges::sort(wanted);

  const std::span room(incoming_.get(), kSegmentsInRead * segment_bytes_);
  std::vector<FilePiece> pieces;
  std::vector<const std::byte*> rows;
  for (auto next = wanted.begin(); next != wanted.end();) {
    const auto first = next;
    pieces.clear();
    rows.clear();
    // Rows in the same or in neighbouring pages are one piece.
    for (Index used = 0, end = -1;
         next != wanted.end() && used + row_bytes_ + 2 * kPageBytes <= std::ssize(room); ++next) {
      const Index begin = next->first / kPageBytes * kPageBytes;
      if (begin > end) pieces.push_back({end = begin, room.subspan(used, 0)});
      const Index more = round_up(next->first + row_bytes_, kPageBytes) - end;
      auto& [offset, buffer] = pieces.back();
      buffer = {buffer.data(), buffer.size() + more};
      used += more;
      end += more;
      rows.push_back(buffer.data() + (next->first - offset));
    }
    read_scattered(file_, pieces);
    for (Index at = 0; at < std::ssize(rows); ++at) take(first[at].second, rows[at]);
  }
}

void RowFile::FreePages::operator()(std::byte* pages) const {
  ::operator delete(pages, std::align_val_t{kPageBytes});
}

RowFile::Pages RowFile::allocate(Index bytes) {
  return Pages(static_cast<std::byte*>(::operator new(bytes, std::align_val_t{kPageBytes})));
}

Index RowFile::offset_of(Position position) const {
  return position / segment_rows_ * segment_bytes_ + position % segment_rows_ * row_bytes_;
}

RowFile::Position* RowFile::places_in(const Pages& segment) const {
  return reinterpret_cast<Position*>(segment.get() + segment_rows_ * row_bytes_);
}

std::byte* RowFile::append(Index place) {
  if (open_rows_ == segment_rows_) close_segment();
  Position& position = positions_[place];
  if (position != kNowhere) --live_rows_[position / segment_rows_];
  position = static_cast<Position>(open_segment_ * segment_rows_ + open_rows_);
  ++live_rows_[open_segment_];
  places_in(open_)[open_rows_] = static_cast<Position>(place);
  return open_.get() + open_rows_++ * row_bytes_;
}

void RowFile::close_segment() {
  file_.write_at(open_segment_ * segment_bytes_, std::span(open_.get(), segment_bytes_));
  if (free_segments_.empty()) {
    if ((std::ssize(live_rows_) + 1) * segment_rows_ >= kNowhere) {
      throw Error("a rank's share of a table in a file has too many rows; use more ranks");
    }
    free_segments_.push_back(std::ssize(live_rows_));
    live_rows_.emplace_back();
  }
  open_segment_ = free_segments_.back();
  free_segments_.pop_back();
  live_rows_[open_segment_] = open_rows_ = 0;
}

void RowFile::clean_emptiest_segment() {
  const Index in_open = std::exchange(live_rows_[open_segment_], segment_rows_);
  const Index segment = std::ranges::min_element(live_rows_) - live_rows_.begin();
  live_rows_[open_segment_] = in_open;

  if (live_rows_[segment] > 0) {
    file_.read_at(segment * segment_bytes_, std::span(incoming_.get(), segment_bytes_));
  }
  for (Index row = 0; live_rows_[segment] > 0; ++row) {
    const Position place = places_in(incoming_)[row];
    if (positions_.at(place) != segment * segment_rows_ + row) continue;
    std::memcpy(append(place), incoming_.get() + row * row_bytes_, row_bytes_);
  }
  live_rows_[segment] = segment_rows_;
  free_segments_.push_back(segment);
}

}  // namespace troupe
