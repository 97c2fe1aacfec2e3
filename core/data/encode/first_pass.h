#pragma once

// The only pass over the files, unless subwords are to be learnt first. Their parts are grouped
// into shares, and whichever thread of whichever rank comes to a share first turns it into a file
// of chunks.

#include <vector>

#include "core/data/encode/preparation.h"
#include "core/data/io/cache.h"

namespace troupe::data {

/// Where a chunk lies.
struct ChunkPlace {
  [[nodiscard]] std::string read() const;

  BlockFilePtr file;
  Index block = 0;
  Index first_record = 0;  ///< The number of records in the chunks before it.
};

struct FirstPass {
  /// The preparation's, with their subwords. For scoring a model that generates from a source, the
  /// words of the target follow as another field, and with alternatives then those of the source.
  std::vector<Field> fields;
  std::vector<ChunkPlace> chunks;
  Warnings warnings;
};

/// Does those shares that nobody else has begun. It leaves any fault for `run_first_pass` to find.
void help_with_first_pass(const Preparation& preparation, const Workshop& workshop);

FirstPass run_first_pass(const Preparation& preparation, const Workshop& workshop);

}  // namespace troupe::data
