#pragma once

#include <cstdint>
#include <span>

#include "core/base/file.h"

namespace troupe {

/// Reads many pieces of a file at once, through Linux's asynchronous I/O. Past the page cache, a
/// drive serves them together in about the time that it takes for a few in turn.
class ScatteredReader {
 public:
  struct Piece {
    std::int64_t offset = 0;
    std::span<std::byte> buffer;
  };

  explicit ScatteredReader(const File& file);
  ScatteredReader(ScatteredReader&&) = delete;
  ~ScatteredReader();

  /// Returns when all buffers are full.
  void read(std::span<const Piece> pieces);

 private:
  const File& file_;
  std::uintptr_t context_ = 0;
};

}  // namespace troupe
