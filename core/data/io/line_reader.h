#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/base/file.h"
#include "core/data/io/paths.h"
#include "core/data/io/text.h"
#include "core/data/io/text_decoder.h"

namespace troupe::data {

/// Of a line, and of an example that has several. The 100 MB of text8 are one line.
inline constexpr std::size_t kLongestLineMib = 128;

/// What a reader had to take a view of, each for a line of its own: "FILE:LINE: ...".
using Warnings = std::vector<std::string>;

/// The lines of a text file as composed UTF-8 (NFC), however the file was saved: plain or gzip;
/// UTF-8, with stray bytes taken as Windows-1252, or UTF-16; with LF, CRLF or CR at the end of a
/// line. All text that Troupe reads comes through here.
class LineReader {
 public:
  explicit LineReader(File file, std::size_t longest_line_mib = kLongestLineMib)
      : file_(std::move(file)), longest_line_mib_(longest_line_mib) {}
  explicit LineReader(const Path& path) : LineReader(File::open(path)) {}

  /// Returns false at the end of the file.
  bool next(std::string& line);
  /// What `next` will give after `skipped` other lines, or null at the end of the file.
  const std::string* peek(std::size_t skipped = 0);

  /// Whether `next` would have to wait for a pipe or a terminal.
  [[nodiscard]] bool would_wait() const;

  [[nodiscard]] const std::string& name() const { return file_.name(); }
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

  /// The same text about many lines makes one warning.
  void warn_at(Index line, std::string_view text);
  [[nodiscard]] Warnings warnings() const;

 private:
  struct Warning {
    std::string text;
    Index first_line = 0;
    Index count = 0;
  };

  bool read_line(std::string& line);
  /// Returns where the next line ends in `text_`, after reading as much as that takes.
  std::size_t find_line_end();
  /// Before all of it has been read. A caller that goes on gets the line after it.
  [[noreturn]] void refuse_line(std::string_view why);
  void clean(std::string& line);

  File file_;
  std::size_t longest_line_mib_;
  TextDecoder decoder_;
  std::string text_;        ///< Decoded, with LF at the end of each line.
  std::size_t unread_ = 0;  ///< Where in `text_` the next line starts.
  bool exhausted_ = false;
  bool is_in_refused_line_ = false;
  Index lines_read_ = 0;
  Index last_fence_ = -1;  ///< The line that last began with Markdown's three backticks.
  std::deque<std::string> ahead_;
  std::vector<Warning> warnings_;
};

}  // namespace troupe::data
