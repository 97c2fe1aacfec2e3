#pragma once

#include <deque>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/data/io/dialect.h"
#include "core/data/io/doubt.h"
#include "core/data/io/paths.h"
#include "core/data/io/text.h"
#include "core/data/io/text_stream.h"

namespace troupe::data {

/// Of a line, and of an example that has several. The 100 MB of text8 are one line.
inline constexpr std::size_t kLongestLineMib = 128;

/// The lines of a text file as valid UTF-8, however the file was saved: plain, gzip or zstd; in any
/// encoding; with LF, CRLF or CR at the end of a line. All text that Troupe reads comes through
/// here.
class LineReader {
 public:
  explicit LineReader(File file, std::size_t longest_line_mib = kLongestLineMib)
      : stream_(std::move(file)), longest_line_mib_(longest_line_mib) {}
  explicit LineReader(const Path& path) : LineReader(File::open(path)) {}

  /// Says that this is a file of data, before the first line is read.
  void set_dialect(const Dialect& dialect);
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] bool is_comment(std::string_view line) const {
    return !dialect_.comment.empty() && line.starts_with(dialect_.comment);
  }
  /// No-break spaces then never become spaces.
  void keep_no_break_spaces() { restores_spaces_ = false; }

  /// With its accents composed (NFC). Returns false at the end of the file.
  bool next(std::string& line);
  /// Not composed, which would turn a Greek question mark into a semicolon before a parser saw it.
  /// The view lasts until the next line is read or peeked at.
  bool next_verbatim(std::string_view& line);
  /// False if no line so far has needed composing.
  [[nodiscard]] bool may_be_decomposed() const { return may_be_decomposed_; }

  /// The verbatim line that comes after `skipped` others, not counting comments. It is null at the
  /// end of the file, and from a line on that will be refused.
  const std::string* peek(std::size_t skipped = 0);
  /// The number of a line that `peek` gave.
  [[nodiscard]] Index number_of(const std::string* peeked) const;

  /// Whether `next` would have to wait for a pipe or a terminal.
  [[nodiscard]] bool would_wait() const;

  // For reading a range of a regular file.

  /// Whether its lines can be found from any byte on. It reads a little.
  [[nodiscard]] bool can_seek();
  void set_range_end(std::int64_t offset) { range_end_ = offset; }
  /// Goes on with the first line that starts at or after a positive offset. If the range has none,
  /// the file may seem to end.
  void seek(std::int64_t offset);
  /// How many of the lines given so far start at or after the range's end.
  [[nodiscard]] Index lines_past_range() const { return lines_past_range_; }
  /// Gives the last line this number, and forgets the doubts so far.
  void count_from(Index line);

  [[nodiscard]] const std::string& name() const { return stream_.name(); }
  [[nodiscard]] Index line_number() const { return lines_read_ - std::ssize(ahead_); }

  /// Throws InputError, naming the file and the line last given.
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    fail_at(line_number(), format_message(format, std::forward<Args>(args)...));
  }
  [[noreturn]] void fail_at(Index line, std::string_view text) const;

  /// Calls `body`, and puts the file and that line before the message of any InputError.
  template <class Body>
  void blame(const Body& body) const {
    try {
      body();
    } catch (const InputError& error) {
      fail("{}", error.what());
    }
  }

  /// The same text about many lines makes one doubt.
  void warn_at(Index line, std::string_view text);
  void warn(std::string_view text) { warn_at(line_number(), text); }
  [[nodiscard]] const std::vector<Doubt>& doubts() const { return doubts_; }
  [[nodiscard]] Warnings warnings() const;

  void note_spelling(Index column, std::string_view label, std::string_view text) {
    spellings_.push_back({column, std::string(label), std::string(text), line_number()});
  }
  [[nodiscard]] const std::vector<Spelling>& spellings() const { return spellings_; }

 private:
  /// What is wrong with a line, or had to be mended. It is said when the line is given.
  struct Flaws {
    std::string refusal;
    bool has_stray_cr = false;
    bool has_stray_bytes = false;
    bool has_no_break_space = false;
  };
  struct Peeked {
    std::string text;
    std::int64_t offset = 0;
    Flaws flaws;
  };

  bool read_line(std::string_view& line, std::int64_t& offset, Flaws& flaws);
  /// Returns where the next line ends in `text_`, after reading as much as that takes, or nothing
  /// if it is refused before that.
  std::optional<std::size_t> find_line_end(Flaws& flaws);
  void drop_rest_of_line(std::int64_t give_up_at);
  void read_more();
  std::string_view clean(std::string_view line, Flaws& flaws);
  void report(const Flaws& flaws);

  TextStream stream_;
  std::size_t longest_line_mib_;
  Dialect dialect_;
  bool is_data_ = false;
  bool restores_spaces_ = true;

  std::string text_;              ///< Decoded, with LF at the end of each line.
  std::int64_t text_offset_ = 0;  ///< Of its start, in all the text.
  std::size_t unread_ = 0;        ///< Where in `text_` the next line starts.
  bool exhausted_ = false;
  bool is_in_refused_line_ = false;
  std::optional<bool> cr_ends_lines_;
  bool is_after_cr_ = false;
  std::string mended_;  ///< The last line, if it does not lie in `text_`.
  std::deque<Peeked> ahead_;

  Index lines_read_ = 0;
  std::int64_t range_end_ = std::numeric_limits<std::int64_t>::max();
  Index lines_past_range_ = 0;
  bool may_be_decomposed_ = false;
  Index last_fence_ = -1;  ///< The line that last began with Markdown's three backticks.
  std::pair<Index, std::string_view> last_remark_;  ///< Likewise as a comment may, and with what.
  std::vector<Doubt> doubts_;
  std::vector<Spelling> spellings_;
};

}  // namespace troupe::data
