#pragma once

// Records as provisional ids, which need no vocabulary. That is why the data is read only once.

#include <span>
#include <vector>

#include "core/data/encode/field.h"
#include "core/data/encode/selection.h"
#include "core/data/encode/token_table.h"

namespace troupe::data {

/// Some examples of one field. An id from 0 on counts in `tokens`, and the negative ones stand for
/// the end token and for hashes. Fields of other content have their final ids.
struct Tokenised {
  static constexpr Index kEnd = -1;
  static constexpr Index kFirstBucket = -2;

  explicit Tokenised(const Field& field) : values(field.levels().size()) {}

  Ragged values;
  TokenTable tokens;
  std::optional<Doubt> long_texts;  ///< Those that are over an encoder's limit.
};

/// Gives the final ids. `ids_of_tokens` has those of the provisional ones that are used.
void renumber(const Field& field, std::span<const Index> ids_of_tokens, Index vocabulary_size,
              std::vector<Index>& ids);

/// Appends the examples to each field. Throws InputError for the first record that a field cannot
/// read, and leaves `out` unfit for more.
void tokenise(std::span<const Field> fields, const RecordBatch& batch, const Selection& selection,
              std::span<Tokenised> out);

}  // namespace troupe::data
