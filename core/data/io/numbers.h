#pragma once

#include <string_view>

namespace troupe::data {

/// The number that a cell spells, or NaN if it says that it has none. `true` and `false` are 1 and
/// 0, and a date is its seconds since 1970. Throws InputError, which names the column, for any
/// other text.
double number_in_cell(std::string_view cell, std::string_view column);

}  // namespace troupe::data
