#pragma once

// Examples whose columns are found by name: the rows of a table, and the objects of JSON Lines.

#include "core/data/formats/format.h"

namespace troupe::data {

/// What is to be read from a file.
struct Records {
  /// Whether the column is taken from the file. In a prediction, the answers are not.
  [[nodiscard]] bool reads(int column) const;

  /// Gives placeholders to the columns that were not read, and checks the others.
  void complete(Example& example, const LineReader& reader) const;

  /// The end of a message about a column that the file lacks.
  [[nodiscard]] static std::string hint(const TableColumn& column, const Tokens& names);

  std::span<const TableColumn> columns;
  std::optional<int> wanted;
};

/// A cell that is given as text.
Tokens tokens_of_cell(std::string_view cell, ColumnType type);

// Each of these two only peeks, and in a prediction never past the first line of a pipe.
bool is_json_lines(const Records& records, LineReader& reader);
/// Throws InputError for a first line that is a header with other names.
bool has_header(const Records& records, LineReader& reader);

Format::Cursor open_json_lines(const Records& records, LineReader& reader);
Format::Cursor open_table(const Records& records, LineReader& reader);

}  // namespace troupe::data
