#pragma once

// Examples whose columns are found by name: the rows of a table, and the objects of JSON Lines.

#include <set>

#include "core/data/formats/format.h"
#include "core/data/io/header.h"

namespace troupe::data {

/// What is to be read from a file.
struct Records {
  /// Whether the column is taken from the file. In a prediction, the answers are not.
  [[nodiscard]] bool reads(int column) const;
  [[nodiscard]] std::vector<Heading> headings() const;

  /// Gives placeholders to the columns that were not read, and checks the others. Its InputError
  /// names no place.
  void complete(Row& row) const;

  /// The end of a message about a column that the file lacks.
  [[nodiscard]] static std::string hint(const TableColumn& column, const Tokens& names);

  std::span<const TableColumn> columns;
  std::optional<int> wanted;
  std::span<const int> verbatim_columns;  ///< As in a Dialect, for a file that is not text.
};

/// Adds the tokens of a cell that is given as text to a column of the row.
void append_cell(std::string_view cell, ColumnType type, int column, Row& row);
/// Adds an entry of a list that the file marks as one. It is not split further.
void append_entry(std::string_view entry, ColumnType type, TokenViews& tokens);
/// Throws InputError unless the column's type has so many levels of lists.
void check_depth(const TableColumn& column, int depth);

/// Throws InputError, which names the record's place, unless the columns of numbers hold some. It
/// is for records that lose their places before a field reads them.
void check_numbers_in(std::span<const TableColumn> columns, const RecordBatch& batch);

/// Tells the reader of each new spelling of a label that is a number. See Spelling.
class LabelSpellings {
 public:
  static std::vector<LabelSpellings> for_columns(std::size_t count) {
    std::vector<LabelSpellings> all(count);
    for (Index column = 0; LabelSpellings & one : all) one.column_ = column++;
    return all;
  }

  /// `label` is what was made of `spelling`.
  void note(std::string_view spelling, std::string_view label, LineReader& reader);

 private:
  Index column_ = 0;
  std::set<std::string, std::less<>> seen_;
};

/// It only peeks, and in a prediction never past the first line of a pipe.
bool is_json_lines(const Records& records, LineReader& reader);
std::unique_ptr<Rows> open_json_lines(const Records& records, LineReader& reader);
Tokens keys_of_first_object(LineReader& reader);

std::unique_ptr<Rows> open_table(const Records& records, LineReader& reader);
/// Of all its columns, also those that are not read.
Tokens names_in_table(const Records& records, LineReader& reader);
/// Null if neither the dialect nor a header makes the file a table, and then it has only peeked.
std::unique_ptr<Rows> open_if_table(const Records& records, LineReader& reader);

/// The text of a cell in a plain layout with tabs, which a spreadsheet may have put in quotes.
std::string_view without_quotes(std::string_view cell, Quoting quoting, Row& row);

}  // namespace troupe::data
