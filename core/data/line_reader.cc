#include "core/data/line_reader.h"

#include <glob.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/data/text.h"

namespace troupe::data {
namespace {

constexpr std::size_t kChunkBytes = 1 << 16;

/// Inflates gzip, and several gzip files joined end to end, as the bytes arrive.
class Inflater {
 public:
  Inflater() {
    constexpr int kGzipWindowBits = 15 + 16;
    if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw Error("zlib could not start");
  }
  Inflater(Inflater&&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::string inflate(std::string compressed) {
    stream_.next_in = reinterpret_cast<Bytef*>(compressed.data());
    stream_.avail_in = compressed.size();
    std::string text;
    std::array<char, kChunkBytes> piece{};
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream_.avail_out = piece.size();
      const int status = ::inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_BUF_ERROR) break;  // It needs more input.
      if (status != Z_OK && status != Z_STREAM_END) {
        throw InputError("the gzip data is damaged: {}", stream_.msg == nullptr ? "" : stream_.msg);
      }
      text.append(piece.data(), piece.size() - stream_.avail_out);
      is_complete_ = status == Z_STREAM_END;
      if (is_complete_) inflateReset(&stream_);
    } while (stream_.avail_in > 0 || stream_.avail_out == 0);
    return text;
  }

  [[nodiscard]] bool is_complete() const { return is_complete_; }

 private:
  z_stream stream_{};
  bool is_complete_ = false;
};

/// A no-break space belongs to its word, as in "2 1/2". But text pasted from a web page can have
/// one in place of every space, and would be a single word.
void restore_spaces(std::string& line) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  if (line.find_first_of(" \t") != std::string::npos ||
      line.find(kNoBreakSpace) == line.rfind(kNoBreakSpace)) {
    return;
  }
  for (std::size_t at = 0; (at = line.find(kNoBreakSpace, at)) != std::string::npos;) {
    std::fill_n(&line[at], kNoBreakSpace.size(), ' ');
  }
}

}  // namespace

/// Turns a file's bytes, chunk by chunk, into 8-bit text with an LF at the end of each line.
class LineReader::Decoder {
 public:
  /// An empty chunk is the end of the file.
  std::string decode(std::string chunk) {
    const bool is_last = chunk.empty();
    if (std::exchange(is_first_chunk_, false) && chunk.starts_with('\x1F')) gzip_.emplace();
    if (gzip_) {
      chunk = gzip_->inflate(std::move(chunk));
      if (is_last && !gzip_->is_complete()) throw InputError("the gzip data is cut short");
    }
    if (!has_text_ && !chunk.empty()) {
      has_text_ = true;
      utf16_ = Utf16Decoder::detect(chunk);
    }
    if (utf16_) chunk = utf16_->decode(chunk, is_last);
    // Only where there is no LF does a CR end a line. Elsewhere it is stray, and splitting there
    // would shift one of two aligned files.
    if (!cr_ends_lines_ && chunk.find_first_of("\r\n") != std::string::npos) {
      cr_ends_lines_ = chunk.find('\n') == std::string::npos;
    }
    if (cr_ends_lines_.value_or(false)) unify_line_ends(chunk);
    return chunk;
  }

 private:
  void unify_line_ends(std::string& text) {
    std::size_t kept = 0;
    for (const char byte : text) {
      if (std::exchange(after_cr_, byte == '\r') && byte == '\n') continue;
      text[kept++] = byte == '\r' ? '\n' : byte;
    }
    text.resize(kept);
  }

  bool is_first_chunk_ = true;
  bool has_text_ = false;
  std::optional<bool> cr_ends_lines_;
  bool after_cr_ = false;
  std::optional<Inflater> gzip_;
  std::optional<Utf16Decoder> utf16_;
};

LineReader::LineReader(File file) : file_(std::move(file)), decoder_(std::make_unique<Decoder>()) {}

LineReader::~LineReader() = default;

bool LineReader::next(std::string& line) {
  std::size_t end = text_.find('\n', unread_);
  while (end == std::string::npos && !exhausted_) {
    text_.erase(0, std::exchange(unread_, 0));
    std::string chunk(kChunkBytes, '\0');
    chunk.resize(file_.read_some(chunk));
    exhausted_ = chunk.empty();
    const std::size_t searched = text_.size();
    try {
      text_ += decoder_->decode(std::move(chunk));
    } catch (const InputError& error) {
      throw InputError("{}: {}", file_.name(), error.what());
    }
    end = text_.find('\n', searched);
  }
  if (unread_ >= text_.size()) return false;
  end = std::min(end, text_.size());
  line.assign(text_, unread_, end - unread_);
  unread_ = end + 1;
  ++line_number_;

  if (line.find('\0') != std::string::npos) fail("this is not text: it holds a NUL byte");
  line.erase(line.find_last_not_of('\r') + 1);
  std::ranges::replace(line, '\r', ' ');
  // Files that were joined can have a byte-order mark on any line.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  make_canonical(line);
  restore_spaces(line);
  return true;
}

bool LineReader::would_wait() const {
  return !exhausted_ && text_.find('\n', unread_) == std::string::npos && !file_.is_ready();
}

void check_rereadable(const Path& path) {
  std::error_code ignored;  // Opening the file will report it.
  if (std::filesystem::is_directory(path, ignored)) {
    throw InputError("{}: this is a folder; name its files, as in {}", path.string(),
                     (path / "*.txt").string());
  }
  if (std::filesystem::is_other(path, ignored)) {
    throw InputError("{}: this is read more than once, so it must be a file and not a pipe",
                     path.string());
  }
  File::open(path);
}

std::vector<Path> expand_globs(const std::vector<std::string>& patterns) {
  std::vector<Path> paths;
  for (const std::string& pattern : patterns) {
    std::error_code ignored;  // Opening the file will report it.
    if (pattern.find_first_of("*?[") == std::string::npos ||
        std::filesystem::exists(pattern, ignored)) {
      paths.emplace_back(pattern);
      continue;
    }
    glob_t found{};
    const int status =
        ::glob(pattern.c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
    if (status == 0) paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    ::globfree(&found);
    if (status != 0) throw InputError("{}: no file matches", pattern);
  }
  return paths;
}

}  // namespace troupe::data
