#include "core/data/formats/nested_cell.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/data/io/text.h"

namespace troupe::data {
namespace {

constexpr std::string_view kBlanksOfCell = " \t";

/// A blank beside a comma is within a list.
std::vector<std::string_view> lists_between_blanks(std::string_view cell) {
  std::vector<std::string_view> lists;
  for (std::size_t start = 0; start < cell.size();) {
    const std::size_t end = std::min(cell.find_first_of(kBlanksOfCell, start), cell.size());
    const std::string_view word = cell.substr(start, end - start);
    if (!lists.empty() && (lists.back().ends_with(',') || word.starts_with(','))) {
      lists.back() = {lists.back().begin(), word.end()};
    } else {
      lists.push_back(word);
    }
    start = cell.find_first_not_of(kBlanksOfCell, end);
  }
  return lists;
}

std::vector<std::string_view> lists_in_brackets(std::string_view cell) {
  std::string_view rest = cell;
  const std::string_view inside = trimmed(cell.substr(1));
  if (inside.ends_with(']') && (inside.starts_with('[') || inside.size() == 1)) {
    rest = inside.substr(0, inside.size() - 1);
  }
  std::vector<std::string_view> lists;
  for (std::size_t open = 0; (open = rest.find_first_not_of(" \t,")) != std::string_view::npos;) {
    const std::size_t close = rest.find_first_of("[]", open + 1);
    if (rest[open] != '[' || close == std::string_view::npos || rest[close] != ']') {
      throw InputError(
          "expected a list of lists, such as [[1, 2], [3, 4]] or 1,2 3,4, but got '{}'", cell);
    }
    lists.push_back(rest.substr(open + 1, close - open - 1));
    rest.remove_prefix(close + 1);
  }
  return lists;
}

}  // namespace

std::vector<std::string_view> split_nested_cell(std::string_view cell) {
  cell = trimmed(cell);
  return cell.starts_with('[') ? lists_in_brackets(cell) : lists_between_blanks(cell);
}

}  // namespace troupe::data
