#pragma once

#include <string_view>

#include "core/base/dtype.h"

namespace troupe::data {

/// The token that stands for all that a vocabulary of inputs lacks, and its id there.
inline constexpr std::string_view kUnknownToken = "<unk>";
inline constexpr Index kUnknownId = 0;
/// In the vocabulary of a generated field, the token that ends a sequence and stands before its
/// first.
inline constexpr std::string_view kEndToken = "</s>";
inline constexpr Index kEndId = 1;

/// Whether the token is the end token after any number of backslashes. See Field::escapes_end.
inline bool looks_like_end(std::string_view token) {
  return token.ends_with(kEndToken) &&
         token.find_first_not_of('\\') == token.size() - kEndToken.size();
}

}  // namespace troupe::data
