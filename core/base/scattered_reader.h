#pragma once

#include <cstdint>
#include <span>

#include "core/base/file.h"

namespace troupe {

struct FilePiece {
  std::int64_t offset = 0;
  std::span<std::byte> buffer;
};

/// Fills all buffers, through Linux's asynchronous I/O. Past the page cache, a drive serves many
/// reads together in about the time that it takes for a few in turn.
void read_scattered(const File& file, std::span<const FilePiece> pieces);

}  // namespace troupe
