// CSV, TSV and other tables with delimiters.

#include <algorithm>

#include "core/base/parse.h"
#include "core/data/formats/records.h"
#include "core/data/io/csv_splitter.h"
#include "core/data/io/guesses.h"

namespace troupe::data {
namespace {

using Fault = CsvSplitter::Fault;

/// The advice is for the case that the line is no header, or was split at the wrong delimiter.
[[noreturn]] void fail_for_column(const Records& records, const Header& header,
                                  const LineReader& reader, bool may_be_plain) {
  std::string advice;
  if (may_be_plain) {
    advice = "; data.plain reads a file without a header";
  } else if (header.names.size() == 1 && records.columns.size() > 1 && !records.wanted) {
    advice = "; if the line has several cells, data.delimiter says what is between them";
  } else if (header.columns_found() == 0) {
    advice =
        reader.dialect().has_header == true
            ? "; `--set data.header=false` reads a file without a header"
            : "; if the file has no header, list its columns in " + reader.dialect().key_of_columns;
  }
  const TableColumn& column = records.columns[header.lacking.value_or(0)];
  reader.fail_at(header.line,
                 format_message("the header has no column '{}'; {}{}", column.heading(),
                                Records::hint(column, header.names), advice));
}

bool is_alike(std::string_view cell, std::string_view name) {
  if (cell.size() != name.size()) return false;
  if (cell.empty()) return true;
  const bool differs = (cell[0] & 0x80) == 0 && (cell[0] | 0x20) != (name[0] | 0x20);
  return !differs && lowercase(cell) == lowercase(name);
}

/// Matches the names of data.columns with a file's first row. In a prediction the row may lack the
/// targets, or all that the model does not read.
class NamedColumns {
 public:
  NamedColumns(const Records& records, LineReader& reader)
      : records_(records), headings_(records.headings()), reader_(reader) {
    Tokens all = reader.dialect().columns;
    if (all.empty()) std::ranges::transform(headings_, std::back_inserter(all), &Heading::name);
    whole_ = Header(headings_, all, possible_delimiters(reader.dialect()).front());
    if (whole_.lacking) {
      const TableColumn& column = records.columns[*whole_.lacking];
      throw InputError("{} has no '{}'; {}", reader.dialect().key_of_columns, column.heading(),
                       Records::hint(column, all));
    }
  }

  [[nodiscard]] Header match(std::string_view first_row) const {
    const Tokens inputs = names_where([&](int column) { return column >= 0 && reads(column); });
    std::vector<Tokens> shapes{whole_.names};
    if (records_.wanted) {
      shapes.push_back(names_where([&](int column) { return column < 0 || reads(column); }));
      shapes.push_back(inputs);
    }
    const bool may_be_one_cell = records_.wanted && inputs.size() == 1;
    for (const Tokens& names : shapes) {
      for (const std::string_view delimiter : possible_delimiters(reader_.dialect())) {
        if (names.size() == 1 || !fits(first_row, delimiter, names.size())) continue;
        if (!may_be_one_cell || !may_be_prose(delimiter)) return {headings_, names, delimiter};
      }
    }
    if (may_be_one_cell) return {headings_, inputs, CsvSplitter::kNoDelimiter};
    // The row will be refused, and the message should count its real cells.
    return {headings_, whole_.names, as_header({}, first_row, reader_.dialect()).delimiter};
  }

 private:
  [[nodiscard]] bool reads(int column) const { return headings_[column].is_needed; }

  /// `keeps` gets the column of each name, or -1 for one that the model does not have.
  template <class Keeps>
  [[nodiscard]] Tokens names_where(const Keeps& keeps) const {
    Tokens names;
    for (int place = 0; place < std::ssize(whole_.names); ++place) {
      const auto found = std::ranges::find(whole_.places, place);
      const auto column = found == whole_.places.end() ? -1 : found - whole_.places.begin();
      if (keeps(static_cast<int>(column))) names.push_back(whole_.names[place]);
    }
    return names;
  }

  [[nodiscard]] bool fits(std::string_view row, std::string_view delimiter,
                          std::size_t width) const {
    CsvSplitter splitter(delimiter, reader_.dialect().quoting, width);
    const bool goes_on = splitter.split(row) == Fault::kOpenQuote;
    return splitter.fits() || (goes_on && splitter.count() > 1);
  }

  /// A sentence that is typed at `predict` may have commas, and is still one text.
  [[nodiscard]] bool may_be_prose(std::string_view delimiter) const {
    if (delimiter == " ") return true;
    if (is_named_as_table(reader_) || (delimiter != "," && delimiter != ";")) return false;
    reader_.warn_at(1,
                    "each line is read as one cell; only in a file named .csv is it a whole row");
    return true;
  }

  const Records& records_;
  std::vector<Heading> headings_;
  LineReader& reader_;
  Header whole_;
};

class TableRows final : public LineRows {
 public:
  /// With `is_named`, the names come from data.columns or the format, and not from a header.
  TableRows(const Records& records, LineReader& lines, bool has_header, bool is_named)
      : LineRows(lines),
        records_(records),
        has_header_(has_header),
        marks_(records.columns.size()),
        spellings_(LabelSpellings::for_columns(records.columns.size())) {
    const Dialect& dialect = lines.dialect();
    is_named ? name_columns() : find_header();
    if (header_.names.empty()) return;
    for (const int place : header_.places) {
      if (place == Header::kUnnamed ||
          std::ranges::count(header_.names, header_.names[place]) == 1) {
        continue;
      }
      if (is_named) {
        throw InputError("{} has '{}' twice", dialect.key_of_columns, header_.names[place]);
      }
      lines.fail("the header has two columns named '{}'", header_.names[place]);
    }
    if (has_header && records.wanted) reply_with(records.columns[*records.wanted].heading());
    const bool is_lines =
        header_.delimiter == CsvSplitter::kNoDelimiter && !is_named_as_table(lines);
    quoting_ = is_lines ? Quoting::kNone : dialect.quoting;
    splitter_ = std::make_unique<CsvSplitter>(header_.delimiter, quoting_, width());
  }

  [[nodiscard]] const Tokens& names() const { return header_.names; }

  void finish(const Part& part) override {
    if (totals_line_ != 0 && reader().lines_past_range() == 0) {
      reader().warn_at(totals_line_, "the last row looks like totals, and is read as an example");
    }
    // Semicolons are the custom where the comma is the decimal mark.
    const bool has_semicolons = header_.delimiter == ";";
    for (const DecimalMarks& column : marks_) {
      const bool is_doubtful = has_semicolons && !column.doubt().empty();
      // Only the whole column can show whether its marks contradict each other.
      if (!part.is_whole() && (is_doubtful || (!has_semicolons && column.has_commas()))) {
        throw CannotSplit();
      }
      if (!is_doubtful) continue;
      reader().warn_at(std::max<Index>(header_.line, 1),
                       format_message("the point in numbers like '{}' is read as a decimal mark, "
                                      "though it may separate thousands",
                                      column.doubt()));
    }
  }

 private:
  [[nodiscard]] std::size_t width() const { return header_.names.size(); }

  void name_columns() {
    const NamedColumns names(records_, reader());
    std::string_view line;
    if (has_header_) {
      while (take_line(line) && trimmed(line).empty()) line = {};
      if (trimmed(line).empty()) return;
    } else {
      for (std::size_t at = 0; at <= kMostTitleLines && reader().peek(at) != nullptr; ++at) {
        line = *reader().peek(at);
        if (!trimmed(line).empty() || (records_.wanted && !is_named_as_table(reader()))) break;
      }
    }
    header_ = names.match(line);
  }

  /// Leaves the header without names if the file has no text.
  void find_header() {
    const Dialect& dialect = reader().dialect();
    const std::vector<Heading> headings = records_.headings();
    Header best;
    std::string_view line;
    for (std::size_t at = 0; at <= kMostTitleLines && take_line(line); ++at) {
      if (trimmed(line).empty()) continue;
      Header header = as_header(headings, line, dialect);
      header.line = reader().line_number();
      if (!header.lacking) {
        if (best.lacking) {
          reader().warn("this is taken as the header, and the text above it is skipped");
        }
        header_ = std::move(header);
        return;
      }
      if (header.merit() > best.merit()) best = std::move(header);
      if (dialect.has_header == true) break;
    }
    if (best.lacking) fail_for_column(records_, best, reader(), /*may_be_plain=*/false);
    if (take_line(line)) reader().fail("there is no header in the first lines");
  }

  void parse(std::string_view line, Row& row) override {
    // Under one name, an empty line is a row with an empty cell.
    if (width() > 1 && line.find_first_not_of(' ') == std::string::npos) return row.set_reply("");
    split_row(line);
    const std::span<const std::string_view> cells = splitter_->cells();
    row.is_blank =
        std::ranges::all_of(cells, &std::string_view::empty) && !splitter_->has_extra_text();
    if (row.is_blank && (!records_.wanted || !splitter_->fits())) return row.set_reply("");
    if (has_header_ && repeats_header(cells)) return row.set_reply("");
    if (!splitter_->fits()) fail_for_width();
    totals_line_ = guess_if_totals(cells.front()) ? reader().line_number() : 0;
    reader().blame([&] {
      for (int column = 0; column < std::ssize(records_.columns); ++column) {
        if (records_.reads(column)) take_cell(cells[header_.places[column]], column, row);
      }
      records_.complete(row);
    });
  }

  void split_row(std::string_view line) {
    Fault fault = splitter_->split(line);
    const Index first_line = reader().line_number();
    if (fault == Fault::kOpenQuote) {
      const std::string start(line);
      if (has_quote_as_text()) return;
      std::size_t bytes = start.size();
      fault = splitter_->split(start, [&](std::string_view& more) {
        if (!reader().next_verbatim(more)) return false;
        bytes += more.size() + 1;
        if (bytes <= kLongestLineMib << 20) return true;
        reader().fail_at(first_line, fmt::format("a quote opens here, and the row is longer than "
                                                 "the limit of {} MiB",
                                                 kLongestLineMib));
      });
    }
    if (fault == Fault::kOpenQuote || (fault != Fault::kNone && quoting_ != Quoting::kGuessed)) {
      reader().fail_at(first_line,
                       "a quote opens here, and is not closed at the end of a cell; data.quoting "
                       "can say that quotes are text, or are escaped with a backslash");
    }
  }

  bool has_quote_as_text() {
    const bool is_tsv =
        width() > 1 ? header_.delimiter == "\t"
                    : extension_of(reader().name()) == ".tsv" && !reader().dialect().as_released;
    if (quoting_ != Quoting::kGuessed || !is_tsv || splitter_->count() != width() ||
        !guess_if_quote_is_text(width(), reader())) {
      return false;
    }
    reader().warn("a quote that its line does not close is read as text; data.quoting can say so");
    return true;
  }

  /// As in files that were joined. A text that is asked about may well be the word "text".
  [[nodiscard]] bool repeats_header(std::span<const std::string_view> cells) const {
    if (splitter_->count() != width() || (width() == 1 && records_.wanted)) return false;
    if (std::ranges::equal(cells, header_.names, is_alike)) return true;
    const auto is_among_cells = [&](std::string_view name) {
      return std::ranges::any_of(cells,
                                 [&](std::string_view cell) { return is_alike(cell, name); });
    };
    if (std::ranges::all_of(header_.names, is_among_cells)) {
      reader().fail("the header comes again, with its columns in another order");
    }
    return false;
  }

  [[noreturn]] void fail_for_width() const {
    const std::size_t count = splitter_->count();
    const bool is_listed = !reader().dialect().columns.empty();
    const std::string_view source = is_listed ? std::string_view(reader().dialect().key_of_columns)
                                    : has_header_ ? "the header"
                                                  : "the format";
    std::string_view advice =
        count > width() ? "; a cell that holds the delimiter needs quotes" : "";
    if (!has_header_ && !is_listed && count > width()) {
      advice = "; list all the columns in data.columns, or quote a cell that holds the delimiter";
    }
    reader().fail("{} has {} columns, but this row has {}{}", source, width(), count, advice);
  }

  void take_cell(std::string_view cell, int column, Row& row) {
    const TableColumn& named = records_.columns[column];
    TokenViews& tokens = row.columns[column];
    if (named.type == ColumnType::kNumber) {
      if (const auto comma = marks_[column].find_comma(cell, header_.delimiter == ";")) {
        return tokens.push_back(row.keep(std::string(cell).replace(*comma, 1, ".")));
      }
    }
    append_cell(row.keep(cell), named.type, column, row);
    if (named.type != ColumnType::kId) return;
    if (named.is_target) spellings_[column].note(cell, tokens.front(), reader());
    if (cell.find("E+") != std::string::npos && troupe::parse<double>(cell)) {
      reader().warn("an id has an exponent; a spreadsheet may have rounded it");
    }
  }

  Records records_;
  bool has_header_;
  Header header_;
  Quoting quoting_{};
  std::unique_ptr<CsvSplitter> splitter_;  ///< Null if the file has no text.
  std::vector<DecimalMarks> marks_;
  std::vector<LabelSpellings> spellings_;
  Index totals_line_ = 0;  ///< The last row's, if it looks like totals.
};

/// A row that spells the names of all the columns in use, and of two at least, is no example.
bool starts_with_names(const Records& records, LineReader& reader) {
  const std::vector<Heading> headings = records.headings();
  return std::ranges::count_if(headings, &Heading::is_needed) > 1 && reader.peek() != nullptr &&
         !as_header(headings, *reader.peek(), reader.dialect()).lacking;
}

std::unique_ptr<TableRows> rows_of_table(const Records& records, LineReader& reader) {
  const Dialect& dialect = reader.dialect();
  const bool is_listed =
      !dialect.columns.empty() && (dialect.has_header || !starts_with_names(records, reader));
  const bool has_header = dialect.has_header.value_or(!is_listed);
  return std::make_unique<TableRows>(records, reader, has_header, is_listed || !has_header);
}

}  // namespace

std::unique_ptr<Rows> open_table(const Records& records, LineReader& reader) {
  return rows_of_table(records, reader);
}

Tokens names_in_table(const Records& records, LineReader& reader) {
  return rows_of_table(records, reader)->names();
}

std::unique_ptr<Rows> open_if_table(const Records& records, LineReader& reader) {
  const Dialect& dialect = reader.dialect();
  if (dialect.has_header == true || !dialect.columns.empty()) return open_table(records, reader);
  if (!dialect.has_header && !dialect.is_plain) {
    const std::optional<Header> header =
        guess_header(records.headings(), records.wanted.has_value(), reader);
    if (header && header->lacking) {
      fail_for_column(records, *header, reader,
                      !is_named_as_table(reader) && dialect.delimiter.empty());
    }
    if (header) return open_table(records, reader);
  }
  if (dialect.delimiter.empty() && !(dialect.has_header == false && is_named_as_table(reader))) {
    return nullptr;
  }
  return std::make_unique<TableRows>(records, reader, /*has_header=*/false, /*is_named=*/true);
}

}  // namespace troupe::data
