#pragma once

// A part is one rank's file in a checkpoint: chunks of rows, one after another, in any order.

#include "core/base/bulk_file.h"
#include "core/base/checksum.h"
#include "core/optim/row_chunk.h"
#include "dist/checkpoint/manifest.h"

namespace troupe::checkpoint {

class PartWriter {
 public:
  explicit PartWriter(const Path& path) : file_(path) {}

  /// A value that is not finite is an error.
  void write(const RowChunk& chunk);
  /// Syncs the file.
  Fingerprint finish();

 private:
  void write_padded(std::span<const std::byte> bytes);

  BulkFile file_;
  Checksum checksum_;
  Index bytes_ = 0;
};

/// Takes the next chunk off the front of a part's bytes, which start at a multiple of 8. Its views
/// point into them. Throws InputError if it is malformed.
RowChunk take_chunk(std::span<const std::byte>& bytes);

}  // namespace troupe::checkpoint
