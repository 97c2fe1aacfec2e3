#include "core/data/records.h"

#include "core/base/suggest.h"

namespace troupe::data {
namespace {

bool is_sequence(const TableColumn& column) {
  return column.type == CellType::kList || column.type == CellType::kText;
}

class Table final : public Format {
 public:
  using Format::Format;

  [[nodiscard]] std::vector<Column> columns() const override {
    std::vector<Column> columns;
    for (const TableColumn& column : named_columns()) {
      const TableColumn& leader =
          column.aligned_with ? named_columns()[*column.aligned_with] : column;
      columns.push_back({column.name, is_sequence(column) ? "entries of " + leader.name : ""});
    }
    return columns;
  }

  [[nodiscard]] Cursor open(LineReader& reader, std::optional<int> wanted) const override {
    const Records records{named_columns(), wanted};
    return is_json_lines(records, reader) ? open_json_lines(records, reader)
                                          : open_table(records, reader);
  }
};

}  // namespace

bool Records::reads(int column) const {
  return !wanted || columns[column].is_prompt || (column != wanted && !columns[column].is_target);
}

void Records::complete(Example& example, const LineReader& reader) const {
  const auto leader_of = [&](int column) { return columns[column].aligned_with.value_or(column); };
  for (int column = 0; column < std::ssize(columns); ++column) {
    Tokens& tokens = example.columns[column];
    if (!is_sequence(columns[column])) {
      if (!reads(column)) tokens = {"0"};
      if (columns[column].is_target && tokens.front().empty()) {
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
    if (!reads(column)) tokens.resize(length, "0");
    if (tokens.size() == length) continue;
    reader.fail("'{}' has {} entries, but '{}' has {}", columns[column].heading(), tokens.size(),
                columns[first].heading(), length);
  }
}

std::string Records::hint(const TableColumn& column, const Tokens& names) {
  return fmt::format("{} (data.column_names.{} gives it another name)",
                     suggest(column.heading(), names), column.name);
}

Tokens tokens_of_cell(std::string_view cell, CellType type) {
  if (type == CellType::kList) return split_list(cell);
  if (type == CellType::kText) return split_words(cell);
  const std::string whole(trimmed(cell));
  return {type == CellType::kId ? plain_integer(whole) : whole};
}

std::unique_ptr<Format> table_format(std::vector<TableColumn> columns) {
  return std::make_unique<Table>(std::move(columns));
}

}  // namespace troupe::data
