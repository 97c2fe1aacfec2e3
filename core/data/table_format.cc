// CSV and TSV with a header.

#include <algorithm>
#include <deque>
#include <utility>

#include "core/base/suggest.h"
#include "core/data/format.h"

namespace troupe::data {
namespace {

constexpr int kMissing = -1;
constexpr std::size_t kMostTitleLines = 10;
constexpr std::string_view kDelimiters = "\t,;";

std::string trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  if (first == std::string::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t") + 1 - first));
}

/// Splits a line into cells. A quoted cell may go on over the lines that `more` gives.
class RecordSplitter {
 public:
  using More = std::function<bool(std::string&)>;

  RecordSplitter(std::string line, char delimiter, More more = {})
      : record_(std::move(line)), delimiter_(delimiter), more_(std::move(more)) {
    for (std::size_t start = 0; start <= record_.size();) start = end_from(read_cell(start)) + 1;
  }

  Tokens cells;
  /// A quote was not closed, or closed in the middle of a cell on a later line. It counts as text.
  bool has_open_quote = false;

 private:
  /// Returns a place in the cell's end.
  std::size_t read_cell(std::size_t start) {
    std::size_t at = std::min(record_.find_first_not_of(' ', start), record_.size());
    if (record_[at] == '"') {
      const std::optional<std::string> quoted = read_quoted(at);
      if (quoted && trimmed(record_.substr(at, end_from(at) - at)).empty()) {
        cells.push_back(trimmed(*quoted));
        return at;
      }
      has_open_quote = has_open_quote || !quoted || record_.find('\n', start) != std::string::npos;
    }
    cells.push_back(trimmed(record_.substr(start, end_from(start) - start)));
    return start;
  }

  /// Moves `at` from an opening quote to after the closing one, and returns what lies between.
  std::optional<std::string> read_quoted(std::size_t& at) {
    std::string cell;
    for (++at;; ++at) {
      if (at == record_.size()) {
        std::string line;
        if (!more_ || !more_(line)) return std::nullopt;
        record_ += "\n" + line;
      }
      if (record_[at] == '"') {
        ++at;
        if (record_[at] != '"') return cell;  // Two in a row stand for one.
      }
      cell += record_[at] == '\n' ? ' ' : record_[at];
    }
  }

  [[nodiscard]] std::size_t end_from(std::size_t at) const {
    return std::min(record_.find(delimiter_, at), record_.size());
  }

  std::string record_;
  char delimiter_;
  More more_;
};

/// A comma is a decimal one, unless it could as well separate thousands.
std::string with_decimal_point(std::string number, char delimiter) {
  const std::size_t comma = number.find(',');
  if (comma == std::string::npos || number.find_first_of(".,", comma + 1) != std::string::npos ||
      number.find('.') != std::string::npos) {
    return number;
  }
  const bool may_be_thousands = number.size() - comma == 4 && !number.starts_with("0,");
  if (delimiter == ';' || !may_be_thousands) number[comma] = '.';
  return number;
}

/// Reads one file.
class TableCursor {
 public:
  TableCursor(std::span<const TableColumn> columns, LineReader& reader, std::optional<int> wanted)
      : columns_(columns), reader_(reader), wanted_(wanted) {}

  std::optional<Example> operator()() {
    if (header_.names.empty() && !find_header()) return std::nullopt;
    if (!replies_.empty()) {
      Example line{.is_blank = true, .reply = replies_.front()};
      replies_.pop_front();
      return line;
    }
    std::string line;
    if (!next_line(line)) return std::nullopt;
    const Tokens cells = read_row(line, header_);
    // Files that were joined have the header again.
    if (std::ranges::all_of(cells, &std::string::empty) || cells == header_.names) {
      return Example{.is_blank = true, .reply = ""};
    }
    return example_of(cells, header_);
  }

 private:
  struct Header {
    [[nodiscard]] auto merit() const {
      return std::pair(-std::ranges::count(places, kMissing), names.size());
    }

    Index line = 0;
    char delimiter = ',';
    Tokens names;
    std::vector<int> places;  ///< Each column's among the names.
  };

  bool next_line(std::string& line) {
    if (!line_ahead_) return reader_.next(line);
    line = std::exchange(line_ahead_, std::nullopt).value_or("");
    return true;
  }

  Tokens read_row(const std::string& line, const Header& header) {
    RecordSplitter alone(line, header.delimiter);
    if (!alone.has_open_quote) return std::move(alone.cells);
    const Index first_line = reader_.line_number();
    // Many TSV files escape nothing. There a quote is text, if its line and the next are whole
    // rows.
    if (header.delimiter == '\t' && alone.cells.size() == header.names.size()) {
      std::string ahead;
      if (!reader_.next(ahead)) return std::move(alone.cells);
      line_ahead_ = ahead;
      if (split_at(ahead, '\t').size() == header.names.size()) return std::move(alone.cells);
    }
    RecordSplitter joined(line, header.delimiter,
                          [&](std::string& more) { return next_line(more); });
    if (joined.has_open_quote) {
      throw InputError("{}:{}: a quote opens here, and is not closed at the end of a cell",
                       reader_.name(), first_line);
    }
    return std::move(joined.cells);
  }

  [[nodiscard]] Header as_header(const std::string& line, char delimiter) const {
    Header header{reader_.line_number(), delimiter, RecordSplitter(line, delimiter).cells};
    for (const TableColumn& column : columns_) {
      auto found = std::ranges::find(header.names, column.name);
      if (found == header.names.end()) {
        found = std::ranges::find(header.names, lowercase(column.name), lowercase);
      }
      header.places.push_back(
          found == header.names.end() ? kMissing : static_cast<int>(found - header.names.begin()));
    }
    return header;
  }

  [[nodiscard]] const TableColumn* first_lacking(const Header& header) const {
    for (int column = 0; column < std::ssize(columns_); ++column) {
      if (header.places[column] == kMissing && column != wanted_) return &columns_[column];
    }
    return nullptr;
  }

  /// Returns false for a file with no text.
  bool find_header() {
    std::optional<Header> best;
    for (std::string line; replies_.size() <= kMostTitleLines && reader_.next(line);) {
      replies_.emplace_back();
      if (trimmed(line).empty()) continue;
      for (const char delimiter : kDelimiters) {
        Header header = as_header(line, delimiter);
        if (!best || header.merit() > best->merit()) best = std::move(header);
      }
      if (!best || first_lacking(*best) != nullptr) continue;
      for (const int place : best->places) {
        if (place == kMissing || std::ranges::count(best->names, best->names[place]) == 1) continue;
        reader_.fail("the header has two columns named '{}'", best->names[place]);
      }
      if (wanted_) replies_.back() = columns_[*wanted_].name;
      header_ = std::move(*best);
      return true;
    }
    if (!best) return false;
    const std::string& name = first_lacking(*best)->name;
    throw InputError("{}:{}: the header has no column '{}'; {}", reader_.name(), best->line, name,
                     suggest(name, best->names));
  }

  [[nodiscard]] Example example_of(const Tokens& cells, const Header& header) const {
    const std::size_t count = header.names.size();
    if (cells.size() < count ||
        !std::ranges::all_of(std::span(cells).subspan(count), &std::string::empty)) {
      reader_.fail("the header has {} columns, but this row has {}", count, cells.size());
    }
    Example example;
    for (int column = 0; column < std::ssize(columns_); ++column) {
      example.columns.push_back(
          column == wanted_
              ? Tokens{"0"}
              : tokens_of(cells[header.places[column]], columns_[column].type, header.delimiter));
    }
    for (int column = 0; column < std::ssize(columns_); ++column) {
      const int leader = columns_[column].aligned_with.value_or(column);
      const std::size_t length = example.columns[leader].size();
      if (column == wanted_) example.columns[column].resize(length, "0");
      if (example.columns[column].size() == length) continue;
      reader_.fail("'{}' has {} entries, but '{}' has {}", columns_[column].name,
                   example.columns[column].size(), columns_[leader].name, length);
    }
    return example;
  }

  static Tokens tokens_of(const std::string& cell, CellType type, char delimiter) {
    switch (type) {
      case CellType::kList:
        return split_list(cell);
      case CellType::kText:
        return split_words(cell);
      case CellType::kNumber:
        return {with_decimal_point(cell, delimiter)};
      case CellType::kId:
        break;
    }
    return {plain_integer(cell)};
  }

  std::span<const TableColumn> columns_;
  LineReader& reader_;
  std::optional<int> wanted_;
  Header header_;  ///< Without names until it is found.
  std::optional<std::string> line_ahead_;
  std::deque<std::string> replies_;  ///< To the lines down to the header.
};

class Table final : public Format {
 public:
  explicit Table(std::vector<TableColumn> columns) : columns_(std::move(columns)) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    std::vector<Column> columns;
    for (const TableColumn& column : columns_) {
      const TableColumn& leader = column.aligned_with ? columns_[*column.aligned_with] : column;
      const bool is_sequence = column.type == CellType::kList || column.type == CellType::kText;
      columns.push_back({column.name, is_sequence ? "entries of " + leader.name : ""});
    }
    return columns;
  }

  [[nodiscard]] Cursor open(LineReader& reader, std::optional<int> wanted) const override {
    return TableCursor(columns_, reader, wanted);
  }

 private:
  std::vector<TableColumn> columns_;
};

}  // namespace

std::unique_ptr<Format> table_format(std::vector<TableColumn> columns) {
  return std::make_unique<Table>(std::move(columns));
}

}  // namespace troupe::data
