#include "core/data/formats/records.h"

#include "core/base/suggest.h"
#include "core/data/formats/nested_cell.h"
#include "core/data/io/csv_splitter.h"
#include "core/data/io/guesses.h"
#include "core/data/io/numbers.h"

namespace troupe::data {
namespace {

/// An empty cell of one vector stands for as many missing numbers.
void complete_vectors(const TableColumn& column, int index, Row& row) {
  const auto check_size = [&](Index size) {
    if (column.width == 0 || size == column.width) return;
    throw InputError("a vector of '{}' should have {} numbers, but has {}", column.heading(),
                     column.width, size);
  };
  if (TokenViews& numbers = row.columns[index]; column.type == ColumnType::kVector) {
    if (numbers.empty()) numbers.resize(column.width);
    return check_size(std::ssize(numbers));
  }
  for (Index start = 0; const auto [owner, end] : row.list_ends) {
    if (owner == index) check_size(end - std::exchange(start, end));
  }
}

/// In `1,5 2,5`, the commas may be decimal marks.
void check_one_separator(std::string_view vector) {
  const auto is_digit = [](char byte) { return byte >= '0' && byte <= '9'; };
  bool has_comma = false;
  bool has_other = false;
  for (std::size_t at = 1; at + 1 < vector.size(); ++at) {
    if (!is_digit(vector[at - 1])) continue;
    has_comma = has_comma || (vector[at] == ',' && is_digit(vector[at + 1]));
    has_other = has_other || std::string_view(" \t;|").find(vector[at]) != std::string_view::npos;
  }
  if (!has_comma || !has_other) return;
  throw InputError(
      "the vector '{}' has commas between some of its digits only; write its numbers with decimal "
      "points, or for a sequence of vectors, use the type `vectors`",
      vector);
}

/// In tokens, or in inner lists.
std::size_t sequence_length(const TableColumn& column, int index, const Row& row) {
  if (column.list_depth() == 1) return row.columns[index].size();
  return std::ranges::count(row.list_ends, index, &ListEnd::column);
}

}  // namespace

bool Records::reads(int column) const {
  if (columns[column].is_unused) return false;
  return !wanted || columns[column].is_prompt || (column != wanted && !columns[column].is_target);
}

std::vector<Heading> Records::headings() const {
  std::vector<Heading> all;
  for (int column = 0; column < std::ssize(columns); ++column) {
    all.push_back({columns[column].heading(), reads(column)});
  }
  return all;
}

void Records::complete(Row& row) const {
  const auto leader_of = [&](int column) { return columns[column].aligned_with.value_or(column); };
  for (int column = 0; column < std::ssize(columns); ++column) {
    TokenViews& tokens = row.columns[column];
    if (columns[column].holds_vectors()) complete_vectors(columns[column], column, row);
    if (!columns[column].is_sequence()) {
      if (!reads(column)) tokens = {kPlaceholder};
      // An empty number is left to its field, which may have the option `missing`.
      const bool is_number = columns[column].type == ColumnType::kNumber;
      if (columns[column].is_target && !is_number && tokens.front().empty()) {
        throw InputError("'{}' is a target, but has no value", columns[column].heading());
      }
      continue;
    }
    int first = 0;  // Of those that are aligned with this one, and read.
    while (first < std::ssize(columns) &&
           !(reads(first) && leader_of(first) == leader_of(column))) {
      ++first;
    }
    if (first == std::ssize(columns)) continue;
    const std::size_t length = sequence_length(columns[first], first, row);
    if (!reads(column)) tokens.resize(length, kPlaceholder);
    const std::size_t own_length = sequence_length(columns[column], column, row);
    if (own_length == length) continue;
    throw InputError("'{}' has {} entries, but '{}' has {}", columns[column].heading(), own_length,
                     columns[first].heading(), length);
  }
}

std::string Records::hint(const TableColumn& column, const Tokens& names) {
  const std::string key = column.is_key_of_join ? "data.join." + column.name + ".key_column"
                                                : "data.column_names." + column.name;
  return fmt::format("{} ({} gives it another name)", suggest(column.heading(), names), key);
}

void append_cell(std::string_view cell, ColumnType type, int column, Row& row) {
  using enum ColumnType;
  TokenViews& tokens = row.columns[column];
  if (type == kId) return tokens.push_back(plain_integer(trimmed(cell)));
  if (type == kNumber) return tokens.push_back(trimmed(cell));
  if (type == kText) return split_words(cell, tokens);
  if (type == kVector) check_one_separator(trimmed(cell));
  if (type == kList || type == kVector) return split_list(cell, tokens);
  for (const std::string_view list : split_nested_cell(cell)) {
    split_list(list, tokens);
    row.end_list(column);
  }
}

void append_entry(std::string_view entry, ColumnType type, TokenViews& tokens) {
  tokens.push_back(type == ColumnType::kText ? entry : plain_integer(entry));
}

void check_depth(const TableColumn& column, int depth) {
  if (depth == column.list_depth()) return;
  if (depth > 2) throw InputError("the list '{}' is nested too deeply", column.heading());
  if (depth == 2) {
    throw InputError(
        "'{}' is a list of lists, for which data.column_types has `lists` and `vectors`",
        column.heading());
  }
  if (column.list_depth() == 2) {
    throw InputError("'{}' should be a list of lists, but is a plain list", column.heading());
  }
  throw InputError(
      "'{}' should be one value, but is a list; the fasttext format takes several labels, and in "
      "the table format data.column_types makes a column a list or a vector",
      column.heading());
}

void check_numbers_in(std::span<const TableColumn> columns, const RecordBatch& batch) {
  Cells::Digits digits;
  for (Index record = 0; record < batch.size(); ++record) {
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (!columns[column].holds_numbers()) continue;
      const Cells& cells = batch.column(column);
      try {
        for (Index at = cells.start(record); at < cells.start(record + 1); ++at) {
          number_in_cell(cells.text(at, digits), columns[column].heading());
        }
      } catch (const InputError& error) {
        batch.fail(record, error.what());
      }
    }
  }
}

void LabelSpellings::note(std::string_view spelling, std::string_view label, LineReader& reader) {
  constexpr std::size_t kMostLabels = 100000;
  if (label.empty() || label.back() < '0' || label.back() > '9') return;
  if (seen_.size() == kMostLabels || seen_.contains(spelling)) return;
  seen_.emplace(spelling);
  reader.note_spelling(column_, label, spelling);
}

std::string_view without_quotes(std::string_view cell, Quoting quoting, Row& row) {
  const std::optional<std::string> inside =
      quoting == Quoting::kGuessed ? guess_unquoted(cell) : unquoted(cell, quoting);
  return inside ? row.keep(*inside) : cell;
}

}  // namespace troupe::data
