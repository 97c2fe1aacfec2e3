#pragma once

// What Troupe assumes of a file where the Dialect says nothing. The first release documented these
// rules, so they stay as they are. None is to be added: a new layout gets a key instead.

#include "core/data/io/header.h"
#include "core/data/io/line_reader.h"

namespace troupe::data {

// Of bytes.

/// UTF-16 if there is a byte-order mark or ASCII that is two bytes wide, and otherwise UTF-8.
std::string guess_encoding(std::string_view start);
std::string with_stray_bytes_as_windows_1252(std::string_view line);
/// Only where there is no LF does a CR end a line. Elsewhere it is stray, and splitting there would
/// shift one of two aligned files. It gives nothing if the piece has neither.
std::optional<bool> guess_if_cr_ends_lines(std::string_view piece);
/// A no-break space belongs to its word, as in "2 1/2". But text pasted from a web page can have
/// one in place of every space, and would be a single word.
void restore_spaces(std::string& line);

// Of layouts. These only peek, and in a prediction never past the first line of a pipe.

inline constexpr std::size_t kMostTitleLines = 10;

bool is_named_as_table(const LineReader& reader);
/// The one that is given, or else a tab, a comma and a semicolon.
TokenViews possible_delimiters(const Dialect& dialect);
/// With the delimiter that finds the most columns.
Header as_header(std::span<const Heading> headings, std::string_view line, const Dialect& dialect);
/// One of the first lines, if it seems to be a header, though it may lack some columns.
std::optional<Header> guess_header(std::span<const Heading> headings, bool predicts,
                                   LineReader& reader);
bool guess_if_json(std::span<const Heading> headings, bool predicts, LineReader& reader);

// Of cells.

/// Many TSV files escape nothing. If a line with an open quote is a whole row of this width, and
/// the next is too, the quote is text rather than the start of a cell of several lines.
bool guess_if_quote_is_text(std::size_t width, LineReader& reader);
/// Without a header to show that a program wrote the file, quotes may well be text. So they are
/// taken off only if there are doubled ones inside.
std::optional<std::string> guess_unquoted(std::string_view cell);
bool guess_if_totals(std::string_view first_cell);

/// Reads the decimal marks of one column.
class DecimalMarks {
 public:
  /// Where the number has a decimal comma, if it has. Throws InputError if the column's points and
  /// commas contradict each other.
  std::optional<std::size_t> find_comma(std::string_view number, bool is_between_semicolons);

  [[nodiscard]] bool has_commas() const { return !with_comma_.empty(); }
  /// A number whose point could separate thousands, if every point so far could.
  [[nodiscard]] std::string doubt() const { return has_sure_point_ ? "" : with_doubtful_point_; }

 private:
  bool has_sure_point_ = false;
  std::string with_comma_;
  std::string with_doubtful_point_;
};

}  // namespace troupe::data
