#pragma once

#include <functional>
#include <optional>

#include "core/data/io/text.h"

namespace troupe::data {

/// A row of CSV or TSV.
struct DelimitedRow {
  Tokens cells;
  /// A quote was not closed, or closed in the middle of a cell on a later line. It counts as text.
  bool has_open_quote = false;
};

/// A quoted cell may go on over the lines that `more` gives.
DelimitedRow split_cells(std::string line, char delimiter,
                         const std::function<bool(std::string&)>& more = {});

/// What is between the quotes, if the text is one cell in quotes.
std::optional<std::string> unquoted(std::string_view text);

/// The same, but only if it has doubled quotes inside. Without a header to show that a program
/// wrote the file, other quotes may well be text.
std::string unescaped(std::string_view text);

}  // namespace troupe::data
