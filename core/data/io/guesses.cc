#include "core/data/io/guesses.h"

#include "core/data/io/csv_splitter.h"

namespace troupe::data {
namespace {

bool is_all_names(const Header& header) {
  const auto has_space = [](const std::string& name) {
    return name.find(' ') != std::string::npos;
  };
  return header.names.size() > 1 && std::ranges::none_of(header.names, has_space);
}

/// Whether the lines after the first have as many cells as it has, and that is several.
bool starts_a_grid(const Header& first, LineReader& reader) {
  CsvSplitter splitter(first.delimiter, reader.dialect().quoting, first.names.size());
  std::size_t at = 1;
  for (; at <= kMostTitleLines && reader.peek(at) != nullptr && !reader.peek(at)->empty(); ++at) {
    splitter.split(*reader.peek(at));
    if (splitter.count() != first.names.size()) return false;
  }
  return first.names.size() > 1 && at > 1;
}

bool starts_an_object(std::string_view line) {
  if (line.starts_with('[')) line = trimmed(line.substr(1));
  return line.starts_with('{') && trimmed(line.substr(1)).starts_with('"');
}

/// Whether the mark could as well separate thousands, as in 1,234.
bool may_be_thousands(std::string_view number, std::size_t mark) {
  if (number.size() - mark != 4) return false;
  const std::size_t first = number.find_first_not_of("+-");
  return mark > first && mark - first <= 3 && number[first] != '0';
}

}  // namespace

std::string guess_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xFF\xFE\0\0"sv) || start.starts_with("\0\0\xFE\xFF"sv)) {
    throw InputError("this is UTF-32; save it as UTF-8, or set data.encoding to utf-32");
  }
  const auto is_wide = [&](int zero) {
    return start.size() >= 4 && start[zero] == 0 && start[1 - zero] != 0 && start[zero + 2] == 0;
  };
  if (start.starts_with("\xFF\xFE") || is_wide(1)) return "UTF-16LE";
  return start.starts_with("\xFE\xFF") || is_wide(0) ? "UTF-16BE" : "UTF-8";
}

std::string with_stray_bytes_as_windows_1252(std::string_view line) {
  // It differs from Latin-1, whose bytes are their own code points, only from 0x80 to 0x9F. iconv
  // would refuse five of those.
  static constexpr std::u16string_view kDifferences =
      u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kDifferences.size() == 32);
  std::string text;
  for (;;) {
    const std::size_t valid = valid_utf8_bytes(line);
    text += line.substr(0, valid);
    if (valid == line.size()) return text;
    const auto byte = static_cast<unsigned char>(line[valid]);
    append_character(byte < 0xA0 ? kDifferences[byte - 0x80] : byte, text);
    line.remove_prefix(valid + 1);
  }
}

std::optional<bool> guess_if_cr_ends_lines(std::string_view piece) {
  if (piece.find('\n') != std::string::npos) return false;
  return piece.find('\r') == std::string::npos ? std::nullopt : std::optional(true);
}

void restore_spaces(std::string& line) {
  const std::size_t first = line.find(kNoBreakSpace);
  if (first == std::string::npos || line.find_first_of(" \t") != std::string::npos) return;
  if (first == line.rfind(kNoBreakSpace)) return;
  for (std::size_t at = first; (at = line.find(kNoBreakSpace, at)) != std::string::npos;) {
    std::fill_n(&line[at], kNoBreakSpace.size(), ' ');
  }
}

bool is_named_as_table(const LineReader& reader) {
  const std::string extension = extension_of(reader.name());
  return extension == ".csv" || extension == ".tsv";
}

TokenViews possible_delimiters(const Dialect& dialect) {
  return dialect.delimiter.empty() ? TokenViews{"\t", ",", ";"} : TokenViews{dialect.delimiter};
}

Header as_header(std::span<const Heading> headings, std::string_view line, const Dialect& dialect) {
  constexpr std::size_t kLongestHeader = 1 << 20;
  Header best;
  for (const std::string_view delimiter : possible_delimiters(dialect)) {
    CsvSplitter splitter(delimiter, dialect.quoting);
    splitter.split(line.size() > kLongestHeader ? "" : line);
    Header header(headings, {splitter.cells().begin(), splitter.cells().end()}, delimiter);
    if (best.names.empty() || header.merit() > best.merit()) best = std::move(header);
  }
  return best;
}

std::optional<Header> guess_header(std::span<const Heading> headings, bool predicts,
                                   LineReader& reader) {
  const bool is_named = is_named_as_table(reader);
  // One name alone is as likely to be text, so only a file's extension makes it a header.
  if (!is_named && headings.size() == 1) return std::nullopt;
  Header first;
  const std::size_t lines = predicts && !is_named ? 1 : kMostTitleLines + 1;
  for (std::size_t at = 0; at < lines && reader.peek(at) != nullptr; ++at) {
    Header header = as_header(headings, *reader.peek(at), reader.dialect());
    header.line = reader.number_of(reader.peek(at));
    // One column's name, or a line further down, takes more to tell from a line of text.
    const int signs = static_cast<int>(header.columns_found() > 1) + static_cast<int>(is_named) +
                      static_cast<int>(is_all_names(header) && (at > 0 || predicts));
    if (!header.lacking && signs >= (at == 0 ? 1 : 2)) {
      if (!is_named && header.columns_found() == 1) {
        reader.warn_at(header.line, "this is taken as a header");
      }
      return header;
    }
    if (at == 0) first = std::move(header);
  }
  if (!first.lacking) return std::nullopt;
  const bool is_csv = extension_of(reader.name()) == ".csv" && first.delimiter != "\t";
  const bool is_table = is_csv ? is_all_names(first) || starts_a_grid(first, reader)
                               : !predicts && is_all_names(first) && first.columns_found() > 0;
  return is_table ? std::optional(std::move(first)) : std::nullopt;
}

bool guess_if_json(std::span<const Heading> headings, bool predicts, LineReader& reader) {
  const std::string* line = reader.peek();
  for (std::size_t skipped = 1; line != nullptr && trimmed(*line).empty(); ++skipped) {
    if (predicts || skipped > kMostTitleLines) return false;
    line = reader.peek(skipped);
  }
  if (line == nullptr || !starts_an_object(trimmed(*line))) return false;
  // Where any text may stand, it takes a key as well.
  if (!predicts && headings.size() > 1) return true;
  const std::string text = lowercase(*line);
  for (const Heading& heading : headings) {
    const std::string key = lowercase(heading.name);
    if (text.find('"' + key.substr(0, key.find('.'))) != std::string::npos) return true;
  }
  reader.warn_at(reader.number_of(line),
                 "this looks like JSON, but names no column, and is read as text");
  return false;
}

bool guess_if_quote_is_text(std::size_t width, LineReader& reader) {
  const std::string* ahead = reader.peek();
  for (std::size_t blanks = 1; ahead != nullptr && ahead->empty() && blanks <= kMostTitleLines;) {
    ahead = reader.peek(blanks++);
  }
  return ahead == nullptr || std::cmp_equal(std::ranges::count(*ahead, '\t') + 1, width);
}

std::optional<std::string> guess_unquoted(std::string_view cell) {
  std::optional<std::string> inside = unquoted(cell, Quoting::kDouble);
  return inside && inside->find('"') != std::string::npos ? inside : std::nullopt;
}

bool guess_if_totals(std::string_view first_cell) {
  constexpr std::array<std::string_view, 5> kTitles{"total", "totals", "total:", "sum",
                                                    "grand total"};
  return first_cell.size() <= kTitles.back().size() &&
         std::ranges::count(kTitles, lowercase(first_cell)) > 0;
}

std::optional<std::size_t> DecimalMarks::find_comma(std::string_view number,
                                                    bool is_between_semicolons) {
  const auto is_mark = [](char byte) { return byte == '.' || byte == ','; };
  // What is not clearly a number is left for its field to refuse.
  if (std::ranges::count_if(number, is_mark) != 1) return std::nullopt;
  const std::size_t mark = std::ranges::find_if(number, is_mark) - number.begin();
  const bool is_doubtful = may_be_thousands(number, mark);
  const bool has_comma = number[mark] == ',' && (is_between_semicolons || !is_doubtful);
  if (has_comma) with_comma_ = number;
  if (number[mark] == '.' && is_doubtful) with_doubtful_point_ = number;
  if (number[mark] == '.' && !is_doubtful) has_sure_point_ = true;
  if (!with_comma_.empty() && !with_doubtful_point_.empty()) {
    throw InputError(
        "a column has both '{}' and '{}', whose point may separate thousands; write numbers with "
        "one kind of decimal mark and no separators",
        with_comma_, with_doubtful_point_);
  }
  return has_comma ? std::optional(mark) : std::nullopt;
}

}  // namespace troupe::data
