// CSV and TSV with a header.

#include <algorithm>
#include <deque>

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

/// Moves `at` from an opening quote to after the closing one, and returns what lies between. Where
/// the line ends first, it goes on with the reader's next, or without a reader returns nothing.
std::optional<std::string> read_quoted(std::string& record, std::size_t& at, LineReader* reader) {
  const Index first_line = reader == nullptr ? 0 : reader->line_number();
  std::string cell;
  for (++at;; ++at) {
    if (at == record.size()) {
      std::string more;
      if (reader == nullptr) return std::nullopt;
      if (!reader->next(more)) reader->fail("the quote on line {} is never closed", first_line);
      record += "\n" + more;
    }
    if (record[at] == '"' && record[++at] != '"') return cell;
    cell += record[at] == '\n' ? ' ' : record[at];
  }
}

Tokens split_record(std::string record, char delimiter, LineReader* reader) {
  const auto end_from = [&](std::size_t at) {
    return std::min(record.find(delimiter, at), record.size());
  };
  Tokens cells;
  for (std::size_t start = 0; start <= record.size();) {
    std::size_t at = std::min(record.find_first_not_of(' ', start), record.size());
    std::optional<std::string> quoted;
    if (record[at] == '"') quoted = read_quoted(record, at, reader);
    if (!quoted || !trimmed(record.substr(at, end_from(at) - at)).empty()) {
      // The quotes are part of the text, as in a TSV file that escapes nothing.
      if (quoted && record.find('\n', start) != std::string::npos) {
        reader->fail("a quote on an earlier line closes here, in the middle of a cell");
      }
      at = start;
      quoted = record.substr(start, end_from(start) - start);
    }
    cells.push_back(trimmed(*quoted));
    start = end_from(at) + 1;
  }
  return cells;
}

/// A comma is a decimal one, unless it could as well separate thousands.
std::string with_decimal_point(std::string number, char delimiter) {
  const std::size_t comma = number.find(',');
  if (comma == std::string::npos) return number;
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
    if (!header_ && !find_header()) return std::nullopt;
    if (!replies_.empty()) {
      Example line{.is_blank = true, .reply = replies_.front()};
      replies_.pop_front();
      return line;
    }
    std::string line;
    if (!reader_.next(line)) return std::nullopt;
    const Tokens cells = split_record(line, header_->delimiter, &reader_);
    // Files that were joined have the header again.
    if (std::ranges::all_of(cells, &std::string::empty) || cells == header_->names) {
      return Example{.is_blank = true, .reply = ""};
    }
    return example_of(cells, *header_);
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

  [[nodiscard]] Header as_header(const std::string& line, char delimiter) const {
    Header header{reader_.line_number(), delimiter, split_record(line, delimiter, nullptr)};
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
      header_ = std::move(best);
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
    return {cell};
  }

  std::span<const TableColumn> columns_;
  LineReader& reader_;
  std::optional<int> wanted_;
  std::optional<Header> header_;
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
