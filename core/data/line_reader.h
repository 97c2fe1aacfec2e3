#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/base/file.h"

namespace troupe::data {

/// The lines of a text file as composed UTF-8 (NFC), however the file was saved: plain or gzip;
/// UTF-8, with stray bytes taken as Windows-1252, or UTF-16; with LF, CRLF or CR at the end of a
/// line. All text that Troupe reads comes through here.
class LineReader {
 public:
  explicit LineReader(File file);
  explicit LineReader(const Path& path) : LineReader(File::open(path)) {}
  LineReader(LineReader&&) = delete;
  ~LineReader();

  /// Returns false at the end of the file.
  bool next(std::string& line);

  /// Whether `next` would have to wait for a pipe or a terminal.
  [[nodiscard]] bool would_wait() const;

  [[nodiscard]] const std::string& name() const { return file_.name(); }
  [[nodiscard]] Index line_number() const { return line_number_; }

  /// Throws InputError, naming the file and the line last read.
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw InputError("{}:{}: {}", file_.name(), line_number_,
                     fmt::format(format, std::forward<Args>(args)...));
  }

  /// Calls `body`, and puts the file and that line before the message of any InputError.
  template <class Body>
  void blame(const Body& body) const {
    try {
      body();
    } catch (const InputError& error) {
      fail("{}", error.what());
    }
  }

 private:
  class Decoder;

  File file_;
  std::unique_ptr<Decoder> decoder_;
  std::string text_;        ///< Decoded, with LF at the end of each line.
  std::size_t unread_ = 0;  ///< Where in `text_` the next line starts.
  bool exhausted_ = false;
  Index line_number_ = 0;
};

/// Throws InputError unless the path is a readable file that can be read again, as a pipe cannot.
void check_rereadable(const Path& path);

/// The files that paths and globs name, each glob's in order of name. Throws InputError for one
/// that matches nothing.
std::vector<Path> expand_globs(const std::vector<std::string>& patterns);

}  // namespace troupe::data
