#pragma once

#include <span>

#include "core/data/encode/ragged.h"

namespace troupe::data {

/// Moves each sequence's entries one position later, as `previous: true` does with tokens. The last
/// is lost. The first position gets the unknown token, the key of the end token, an empty list, or
/// the vector `first_numbers`.
Ragged delayed(const Ragged& field, std::span<const double> first_numbers);

}  // namespace troupe::data
