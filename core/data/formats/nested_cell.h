#pragma once

#include <string_view>
#include <vector>

namespace troupe::data {

/// The text of each inner list in a cell that holds a list of lists. They stand in square brackets,
/// as in `[[1, 2], [3]]`, or between blanks, as in `1,2 3`. Throws InputError for brackets that do
/// not pair up, for a third level, and for entries outside the inner lists.
std::vector<std::string_view> split_nested_cell(std::string_view cell);

}  // namespace troupe::data
