#pragma once

// A model's weights are one file that many hosts write. An NFS client may send a whole page where a
// part was written, with zeros or stale bytes for the rest. So the file is cut into stripes of
// whole pages, and each stripe has one writer, which collects its rows from the ranks that hold
// them.

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor/safetensors.h"

namespace troupe {

class Stripes {
 public:
  explicit Stripes(const SafetensorsLayout& layout);

  [[nodiscard]] Index count() const { return ceil_div(layout_.file_bytes(), stripe_bytes_); }
  /// What its writer writes. The first holds all of the header. Past the last, it is empty.
  [[nodiscard]] ByteRange own(Index stripe) const;
  /// What its writer collects: also the rest of the last block that starts in it.
  [[nodiscard]] ByteRange collected(Index stripe) const;
  /// Of the blocks that start in it, given the collected bytes.
  [[nodiscard]] std::vector<std::uint64_t> checksums(Index stripe,
                                                     std::span<const std::byte> bytes) const;

 private:
  const SafetensorsLayout& layout_;
  Index stripe_bytes_;
};

}  // namespace troupe
