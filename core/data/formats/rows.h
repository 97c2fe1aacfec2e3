#pragma once

// How the text formats read: one row after another into the same memory.

#include <deque>
#include <optional>
#include <utility>

#include "core/data/formats/record_source.h"
#include "core/data/io/line_reader.h"

namespace troupe::data {

/// One example as it stands in a file. Its text lies in a batch, and lasts until that is cleared.
struct Row {
  explicit Row(RecordBatch& batch) : columns(batch.column_count()), batch_(batch) {}

  std::string_view keep(std::string_view text) { return batch_.keep(text); }
  /// Composes the accents of the tokens, but for those of some columns.
  void compose(std::span<const int> verbatim_columns);
  /// Ends an inner list of a column that is a list of lists.
  void end_list(int column) { list_ends.push_back({column, std::ssize(columns[column])}); }
  void add_to_batch(Index place);
  void clear();

  /// Training passes over such a line, and `predict` answers it with this text.
  void set_reply(std::string text) {
    is_blank = true;
    reply = std::move(text);
  }

  std::vector<TokenViews> columns;
  std::vector<ListEnd> list_ends;
  bool is_blank = false;  ///< There is nothing to train on or to score.
  std::optional<std::string> reply;
  /// Escapes can spell accents that the reader of lines has not seen.
  bool has_escapes = false;

  // Only in a tagger's prediction.
  TokenViews lines;
  std::vector<std::size_t> token_lines;  ///< For each token, its place in `lines`.

 private:
  RecordBatch& batch_;
};

/// The rows of one file.
class Rows {
 public:
  Rows() = default;
  Rows(Rows&&) = delete;
  virtual ~Rows() = default;

  /// Fills a cleared row with tokens that are not yet composed. Returns false at the end of the
  /// file. Throws InputError for a malformed row.
  virtual bool next(Row& row) = 0;

  /// After the last row of a part, for what only many rows can show.
  virtual void finish(const Part& /*part*/) {}
};

/// Rows that each start on a line of their own, with comments between them.
class LineRows : public Rows {
 public:
  explicit LineRows(LineReader& reader) : reader_(reader) {}

  bool next(Row& row) final;

 protected:
  /// The line lasts only until the reader is used again.
  virtual void parse(std::string_view line, Row& row) = 0;

  /// Takes the next line that is no comment out of the rows, to be answered with an empty line.
  bool take_line(std::string_view& line);
  /// Gives the line that was last taken another answer.
  void reply_with(std::string text) { replies_.back() = std::move(text); }

  [[nodiscard]] LineReader& reader() const { return reader_; }

 private:
  LineReader& reader_;
  std::deque<std::string> replies_;
};

/// For a format whose lines need nothing but a function, `void(std::string_view line, Row&)`. The
/// line lasts as long as the row.
template <class Parse>
std::unique_ptr<Rows> rows_of_lines(LineReader& reader, Parse parse) {
  class Parsed final : public LineRows {
   public:
    Parsed(LineReader& lines, Parse function) : LineRows(lines), parse_(std::move(function)) {}

   private:
    void parse(std::string_view line, Row& row) override { parse_(row.keep(line), row); }

    Parse parse_;
  };
  return std::make_unique<Parsed>(reader, std::move(parse));
}

/// Calls `body`, and names the reader's line if it runs out of memory.
template <class Body>
auto within_memory(const LineReader& reader, const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    reader.fail("the example is too large for this process's memory; cut it into shorter ones");
  }
}

/// Hands rows over in batches, as RecordSource::read does. `next` fills a cleared row with composed
/// tokens, or returns false.
void read_batches(std::size_t columns, const LineReader& reader,
                  const std::function<bool(Row&)>& next, const RecordSource::BatchVisitor& visit);

}  // namespace troupe::data
