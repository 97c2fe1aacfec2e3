#include "core/data/formats/records.h"

#include "core/base/suggest.h"

namespace troupe::data {

bool Records::reads(int column) const {
  return !wanted || columns[column].is_prompt || (column != wanted && !columns[column].is_target);
}

void Records::complete(Example& example, const LineReader& reader) const {
  const auto leader_of = [&](int column) { return columns[column].aligned_with.value_or(column); };
  for (int column = 0; column < std::ssize(columns); ++column) {
    Tokens& tokens = example.columns[column];
    if (!columns[column].is_sequence()) {
      if (!reads(column)) tokens = {kPlaceholder};
      // An empty number is left to its field, which may have the option `missing`.
      const bool is_number = columns[column].type == ColumnType::kNumber;
      if (columns[column].is_target && !is_number && tokens.front().empty()) {
        reader.fail("'{}' is a target, but has no value", columns[column].heading());
      }
      continue;
    }
    int first = 0;  // Of those that are aligned with this one, and read.
    while (first < std::ssize(columns) &&
           !(reads(first) && leader_of(first) == leader_of(column))) {
      ++first;
    }
    if (first == std::ssize(columns)) continue;
    const std::size_t length = example.columns[first].size();
    if (!reads(column)) tokens.resize(length, kPlaceholder);
    if (tokens.size() == length) continue;
    reader.fail("'{}' has {} entries, but '{}' has {}", columns[column].heading(), tokens.size(),
                columns[first].heading(), length);
  }
}

std::string Records::hint(const TableColumn& column, const Tokens& names) {
  return fmt::format("{} (data.column_names.{} gives it another name)",
                     suggest(column.heading(), names), column.name);
}

Tokens tokens_of_cell(std::string_view cell, ColumnType type) {
  if (type == ColumnType::kList) return split_list(cell);
  if (type == ColumnType::kText) return split_words(cell);
  const std::string whole(trimmed(cell));
  return {type == ColumnType::kId ? plain_integer(whole) : whole};
}

}  // namespace troupe::data
