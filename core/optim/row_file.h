#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/file.h"

namespace troupe {

/// Rows of one size in a file without a name, past the page cache.
///
/// The file is a log, since a drive is far faster at one long write than at many short ones. A row
/// that is written goes to the open segment, and leaves a hole where it was. When a third of the
/// rows in the file are holes, the emptiest segment's rows are written again, which frees it.
class RowFile {
 public:
  /// What it keeps in memory for each row.
  static constexpr Index kIndexBytes = 4;
  /// And besides.
  static constexpr Index kBufferBytes = 6 << 20;

  RowFile(const Path& folder, Index row_bytes);

  /// Returns the room for the row, which must be filled before the next call.
  std::byte* write(Index place);

  /// Whether the row was ever written.
  [[nodiscard]] bool has(Index place) const;
  /// Calls take(number among the places, row) for each place that it has, in any order.
  void read(std::span<const Index> places,
            const std::function<void(Index, const std::byte*)>& take);

  [[nodiscard]] Index file_bytes() const { return std::ssize(live_rows_) * segment_bytes_; }

 private:
  /// A segment's number times the rows in a segment, plus a row's number in it. A segment holds its
  /// rows, and then the place of each.
  using Position = std::uint32_t;

  struct FreePages {
    void operator()(std::byte* pages) const;
  };
  using Pages = std::unique_ptr<std::byte, FreePages>;

  static Pages allocate(Index bytes);
  [[nodiscard]] Index offset_of(Position position) const;
  [[nodiscard]] Position* places_in(const Pages& segment) const;
  std::byte* append(Index place);
  void close_segment();
  void clean_emptiest_segment();

  File file_;
  Index row_bytes_;
  Index segment_bytes_;
  Index segment_rows_;
  std::vector<Position> positions_;  ///< By place.
  std::vector<Index> live_rows_{0};  ///< By segment. A free one counts as full.
  std::vector<Index> free_segments_;
  Index open_segment_ = 0;
  Index open_rows_ = 0;
  Pages open_;
  Pages incoming_;
};

}  // namespace troupe
