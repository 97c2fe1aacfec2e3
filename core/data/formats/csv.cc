// CSV and TSV with a header.

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <utility>

#include "core/base/parse.h"
#include "core/data/formats/delimited_row.h"
#include "core/data/formats/records.h"

namespace troupe::data {
namespace {

constexpr int kUnnamed = -1;
constexpr std::size_t kMostTitleLines = 10;
constexpr std::size_t kLongestHeader = 1 << 20;
constexpr std::string_view kDelimiters = "\t,;";

bool is_named_as_table(const LineReader& reader) {
  const std::string extension = extension_of(reader.name());
  return extension == ".csv" || extension == ".tsv";
}

struct Header {
  Header() = default;

  /// With the delimiter that finds the most columns.
  Header(const Records& records, const std::string& text, Index line_number) {
    for (const char candidate : kDelimiters) {
      Header other(records,
                   text.size() > kLongestHeader ? Tokens(1) : split_cells(text, candidate).cells);
      other.delimiter = candidate;
      if (names.empty() || other.merit() > merit()) *this = std::move(other);
    }
    line = line_number;
  }

  Header(const Records& records, Tokens cells) : names(std::move(cells)) {
    for (const TableColumn& column : records.columns) {
      auto found = std::ranges::find(names, column.heading());
      if (found == names.end()) {
        found = std::ranges::find(names, lowercase(column.heading()), lowercase);
      }
      const bool is_needed = records.reads(static_cast<int>(places.size()));
      places.push_back(found == names.end() ? kUnnamed : static_cast<int>(found - names.begin()));
      if (found == names.end() && is_needed && lacking == nullptr) lacking = &column;
    }
  }

  [[nodiscard]] Index columns_found() const {
    return std::ssize(places) - std::ranges::count(places, kUnnamed);
  }
  [[nodiscard]] std::pair<Index, Index> merit() const {
    return {columns_found(), std::ssize(names)};
  }

  void check_complete(const LineReader& reader, std::string_view advice = "") const {
    if (lacking == nullptr) return;
    reader.fail_at(line, format_message("the header has no column '{}'; {}{}", lacking->heading(),
                                        Records::hint(*lacking, names), advice));
  }

  Index line = 0;
  char delimiter = ',';
  Tokens names;
  std::vector<int> places;               ///< Each column's among the names.
  const TableColumn* lacking = nullptr;  ///< The first that is needed and not there.
};

/// Whether the mark could as well separate thousands, as in 1,234.
bool may_be_thousands(std::string_view number, std::size_t mark) {
  const std::size_t first = number.find_first_not_of("+-");
  return number.size() - mark == 4 && mark > first && mark - first <= 3 && number[first] != '0';
}

/// Reads the decimal marks of one column.
class DecimalMarks {
 public:
  /// Leaves alone what is not clearly a number, for its field to refuse.
  std::string with_point(std::string number, char delimiter) {
    const std::size_t mark = number.find_first_of(".,");
    if (mark == std::string::npos || mark != number.find_last_of(".,")) return number;
    const bool is_doubtful = may_be_thousands(number, mark);
    if (number[mark] == '.') {
      if (is_doubtful) with_doubtful_point_ = number;
      has_sure_point_ = has_sure_point_ || !is_doubtful;
    } else if (delimiter == ';' || !is_doubtful) {
      with_comma_ = number;
      number[mark] = '.';
    }
    if (with_comma_.empty() || with_doubtful_point_.empty()) return number;
    throw InputError(
        "a column has both '{}' and '{}', whose point may separate thousands; write numbers with "
        "one kind of decimal mark and no separators",
        with_comma_, with_doubtful_point_);
  }

  /// Empty, unless every point so far could separate thousands.
  [[nodiscard]] std::string doubt() const { return has_sure_point_ ? "" : with_doubtful_point_; }

 private:
  bool has_sure_point_ = false;
  std::string with_comma_;
  std::string with_doubtful_point_;
};

/// Reads one file.
class TableCursor {
 public:
  TableCursor(const Records& records, LineReader& reader)
      : records_(records), reader_(reader), marks_(records.columns.size()) {}

  std::optional<Example> operator()() {
    try {
      if (header_.names.empty() && !find_header()) return std::nullopt;
    } catch (const InputError& error) {
      throw HeaderError("{}", error.what());
    }
    if (!replies_.empty()) {
      Example line{.is_blank = true, .reply = replies_.front()};
      replies_.pop_front();
      return line;
    }
    std::string line;
    if (!reader_.next(line)) {
      warn_of_whole();
      return std::nullopt;
    }
    const Tokens cells = read_row(line);
    if (std::ranges::all_of(cells, &std::string::empty) || repeats_header(cells)) {
      return Example{.is_blank = true, .reply = ""};
    }
    totals_line_ = is_title_of_totals(cells.front()) ? reader_.line_number() : 0;
    return example_of(cells);
  }

 private:
  void warn_of_whole() {
    if (totals_line_ != 0) {
      reader_.warn_at(std::exchange(totals_line_, 0),
                      "the last row looks like totals, and is read as an example");
    }
    // Semicolons are the custom where the comma is the decimal mark.
    for (DecimalMarks& column : marks_) {
      const std::string number = std::exchange(column, {}).doubt();
      if (number.empty() || header_.delimiter != ';') continue;
      reader_.warn_at(header_.line, format_message("the point in numbers like '{}' is read as a "
                                                   "decimal mark, though it may separate thousands",
                                                   number));
    }
  }

  static bool is_title_of_totals(std::string_view cell) {
    constexpr std::array<std::string_view, 5> kTitles{"total", "totals", "total:", "sum",
                                                      "grand total"};
    return cell.size() <= kTitles.back().size() && std::ranges::count(kTitles, lowercase(cell)) > 0;
  }

  /// As in files that were joined.
  [[nodiscard]] bool repeats_header(const Tokens& cells) const {
    const auto is_alike = [](const std::string& cell, const std::string& name) {
      return cell.size() == name.size() && lowercase(cell) == lowercase(name);
    };
    if (std::ranges::equal(cells, header_.names, is_alike)) return true;
    const auto is_among_cells = [&](const std::string& name) {
      return std::ranges::any_of(cells, [&](const auto& cell) { return is_alike(cell, name); });
    };
    if (cells.size() == header_.names.size() &&
        std::ranges::all_of(header_.names, is_among_cells)) {
      reader_.fail("the header comes again, with its columns in another order");
    }
    return false;
  }

  Tokens read_row(const std::string& line) {
    DelimitedRow alone = split_cells(line, header_.delimiter);
    if (!alone.has_open_quote) return std::move(alone.cells);
    // Many TSV files escape nothing. If this line and the next each have as many cells as the
    // header, the open quote is taken as text rather than as the start of a cell of several lines.
    if (header_.delimiter == '\t' && header_.names.size() > 1 &&
        alone.cells.size() == header_.names.size()) {
      const std::string* ahead = reader_.peek();
      for (std::size_t blanks = 1; ahead != nullptr && ahead->empty() && blanks <= kMostTitleLines;
           ++blanks) {
        ahead = reader_.peek(blanks);
      }
      if (ahead == nullptr || split_at(*ahead, '\t').size() == header_.names.size()) {
        return std::move(alone.cells);
      }
    }
    const Index first_line = reader_.line_number();
    std::size_t bytes = line.size();
    DelimitedRow joined = split_cells(line, header_.delimiter, [&](std::string& more) {
      return reader_.next(more) && (bytes += more.size() + 1) <= kLongestLineMib << 20;
    });
    if (joined.has_open_quote) {
      reader_.fail_at(first_line, "a quote opens here, and is not closed at the end of a cell");
    }
    return std::move(joined.cells);
  }

  /// Returns false for a file with no text.
  bool find_header() {
    Header best;
    Index first_text = 0;
    for (std::string line; replies_.size() <= kMostTitleLines && reader_.next(line);) {
      replies_.emplace_back();
      if (trimmed(line).empty()) continue;
      if (first_text == 0) first_text = reader_.line_number();
      Header header(records_, line, reader_.line_number());
      if (header.lacking == nullptr) {
        take_header(std::move(header), first_text);
        return true;
      }
      if (header.merit() > best.merit()) best = std::move(header);
    }
    best.check_complete(reader_);
    if (reader_.peek() != nullptr) reader_.fail("there is no header in the first lines");
    return false;
  }

  void take_header(Header header, Index first_text) {
    for (const int place : header.places) {
      if (place == kUnnamed || std::ranges::count(header.names, header.names[place]) == 1) continue;
      reader_.fail("the header has two columns named '{}'", header.names[place]);
    }
    if (first_text < header.line) {
      reader_.warn_at(header.line, "this is taken as the header, and the text above it is skipped");
    }
    if (records_.wanted) replies_.back() = records_.columns[*records_.wanted].heading();
    header_ = std::move(header);
  }

  [[nodiscard]] Example example_of(const Tokens& cells) {
    const std::size_t count = header_.names.size();
    if (cells.size() < count ||
        !std::ranges::all_of(std::span(cells).subspan(count), &std::string::empty)) {
      reader_.fail("the header has {} columns, but this row has {}{}", count, cells.size(),
                   cells.size() < count ? "" : "; a cell that holds the delimiter needs quotes");
    }
    Example example{.columns = std::vector<Tokens>(records_.columns.size())};
    for (int column = 0; column < std::ssize(records_.columns); ++column) {
      if (!records_.reads(column)) continue;
      const ColumnType type = records_.columns[column].type;
      const std::string& cell = cells[header_.places[column]];
      Tokens& tokens = example.columns[column] = tokens_of_cell(cell, type);
      if (type == ColumnType::kNumber) {
        reader_.blame([&] { tokens[0] = marks_[column].with_point(cell, header_.delimiter); });
      } else if (type == ColumnType::kId && cell.find("E+") != std::string::npos &&
                 parse<double>(cell)) {
        reader_.warn_at(reader_.line_number(),
                        "an id has an exponent; a spreadsheet may have rounded it");
      }
    }
    records_.complete(example, reader_);
    return example;
  }

  Records records_;
  LineReader& reader_;
  Header header_;  ///< Without names until it is found.
  std::vector<DecimalMarks> marks_;
  std::deque<std::string> replies_;  ///< To the lines down to the header.
  Index totals_line_ = 0;            ///< The last row's, if it looks like totals.
};

bool is_all_names(const Header& header) {
  return header.names.size() > 1 && std::ranges::none_of(header.names, [](const std::string& name) {
           return name.find(' ') != std::string::npos;
         });
}

/// Whether the lines after the first have as many cells as it has, and that is several.
bool starts_a_grid(const Header& first, LineReader& reader) {
  std::size_t at = 1;
  for (; at <= kMostTitleLines && reader.peek(at) != nullptr && !reader.peek(at)->empty(); ++at) {
    if (split_cells(*reader.peek(at), first.delimiter).cells.size() != first.names.size()) {
      return false;
    }
  }
  return first.names.size() > 1 && at > 1;
}

}  // namespace

bool has_header(const Records& records, LineReader& reader) {
  if (records.columns.empty()) return false;
  const bool is_named = is_named_as_table(reader);
  // One name alone is as likely to be text, so only a file's extension makes it a header.
  if (!is_named && records.columns.size() == 1) return false;
  Header first;
  const std::size_t lines = records.wanted && !is_named ? 1 : kMostTitleLines + 1;
  for (std::size_t at = 0; at < lines && reader.peek(at) != nullptr; ++at) {
    const Header header(records, *reader.peek(at), static_cast<Index>(at) + 1);
    // One column's name, or a line further down, takes more to tell from a line of text.
    const int signs = static_cast<int>(header.columns_found() > 1) + static_cast<int>(is_named) +
                      static_cast<int>(is_all_names(header) && (at > 0 || records.wanted));
    const bool is_clear = signs >= (at == 0 ? 1 : 2);
    if (header.lacking == nullptr && is_clear) {
      if (!is_named && header.columns_found() == 1) reader.warn_at(1, "this is taken as a header");
      return true;
    }
    if (at == 0) first = header;
  }
  const bool is_csv = extension_of(reader.name()) == ".csv" && first.delimiter != '\t';
  const bool is_table = is_csv
                            ? is_all_names(first) || starts_a_grid(first, reader)
                            : !records.wanted && is_all_names(first) && first.columns_found() > 0;
  if (is_table) first.check_complete(reader, "; data.plain reads a file without a header");
  return false;
}

Format::Cursor open_table(const Records& records, LineReader& reader) {
  return TableCursor(records, reader);
}

}  // namespace troupe::data
