#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "core/data/io/dialect.h"
#include "core/data/io/text.h"

struct csv_parser;  // NOLINT(readability-identifier-naming): it is libcsv's.

namespace troupe::data {

/// Splits rows into cells. Quoted cells are read by libcsv, one at a time, so that a cell that it
/// refuses can be taken as text. A delimiter that is a space stands for any run of them, and leaves
/// the rest of the line to the last cell.
class CsvSplitter {
 public:
  /// No line holds it.
  static constexpr std::string_view kNoDelimiter = "\n";

  /// The worst that was found of a cell that starts with a quote. Such a cell counts as text.
  enum class Fault : std::uint8_t { kNone, kTextAfterQuote, kOpenQuote };
  using More = std::function<bool(std::string_view& line)>;

  /// Cells beyond the `width` are counted and not stored.
  CsvSplitter(std::string_view delimiter, Quoting quoting,
              std::size_t width = std::numeric_limits<std::size_t>::max());
  CsvSplitter(CsvSplitter&&) = delete;
  ~CsvSplitter();

  /// A quoted cell may go on over the lines that `more` gives. Their ends read as spaces.
  Fault split(std::string_view line, const More& more = {});

  /// Trimmed. They last until the next split.
  [[nodiscard]] std::span<const std::string_view> cells() const { return cells_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] bool has_extra_text() const { return has_text_beyond_; }
  /// Whether the row has the width, apart from empty cells at its end.
  [[nodiscard]] bool fits() const { return count_ >= width_ && !has_text_beyond_; }

 private:
  [[nodiscard]] std::size_t end_from(std::size_t at) const;
  void add_cell(std::string_view cell);
  /// Adds the cell and returns its end, unless it is malformed.
  std::optional<std::size_t> read_quoted(std::size_t open, const More& more, Fault& fault);
  bool feed(std::string_view text);

  std::string delimiter_;
  Quoting quoting_;
  std::size_t width_;
  std::unique_ptr<csv_parser> parser_;
  std::optional<std::string_view> parsed_;  ///< The cell that the parser has finished.

  std::string row_;  ///< A quoted cell's content is written over it.
  std::vector<std::pair<std::size_t, std::size_t>> spans_;  ///< Offsets and sizes in `row_`.
  TokenViews cells_;
  std::size_t count_ = 0;
  bool has_text_beyond_ = false;
};

/// What is between the quotes, if the text is one cell in quotes.
std::optional<std::string> unquoted(std::string_view text, Quoting quoting);

}  // namespace troupe::data
