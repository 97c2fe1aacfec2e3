#pragma once

// What the first pass over the data leaves for the later ones: chunks of examples with provisional
// ids, each with its own tokens, as a row group of Parquet has its dictionary.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/encode/tokeniser.h"

namespace troupe::data {

/// `places` gives each example's number among the records that the chunk was made from. It is empty
/// if no share of them is held out.
std::string pack_chunk(Index examples, std::span<const Tokenised> fields,
                       std::span<const Index> places);

class Chunk {
 public:
  explicit Chunk(std::string packed);
  Chunk(Chunk&&) = delete;

  /// Keeps only these examples.
  void select(std::span<const Index> examples);

  Index size = 0;
  std::vector<Ragged> fields;
  std::vector<std::vector<std::string_view>> tokens;  ///< By field and provisional id.
  std::vector<Index> places;

 private:
  std::string bytes_;
};

}  // namespace troupe::data
