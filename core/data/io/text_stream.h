#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "core/base/file.h"
#include "core/data/io/codec.h"

namespace troupe::data {

inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

/// Whether the name of an encoding is one of UTF-8's.
bool is_utf8(std::string_view encoding);

/// A file's bytes, decompressed and decoded, a small piece at a time. UTF-8 passes unchecked.
class TextStream {
 public:
  explicit TextStream(File file) : file_(std::move(file)) {}

  /// Before the first read. Without it, the start of the file tells UTF-8 from UTF-16.
  void set_encoding(std::string encoding) { encoding_ = std::move(encoding); }

  /// Appends a piece, and returns false at the end of the file. It waits for no more than a pipe
  /// has. Throws InputError for damaged data.
  bool read(std::string& text);
  [[nodiscard]] bool would_wait() const;

  /// After a read: whether the text is the file's very bytes.
  [[nodiscard]] bool is_verbatim() const { return !stages_[0].codec && !stages_[1].codec; }
  /// Only in a regular file that is verbatim.
  void seek(std::int64_t offset) { offset_ = offset; }

  [[nodiscard]] const std::string& name() const { return file_.name(); }

 private:
  /// Decompression comes first, and then decoding.
  struct Stage {
    std::unique_ptr<Codec> codec;  ///< Null if there is nothing to do.
    std::string input;
    std::size_t used = 0;
    bool is_chosen = false;
    bool is_finished = false;
  };

  /// Each returns how much it wrote, which is 0 only at the end of the file.
  std::size_t read_bytes(std::span<char> output);
  template <int kStage>
  std::size_t read_from(std::span<char> output);

  [[nodiscard]] std::unique_ptr<Codec> decoder_for(std::string_view start) const;

  File file_;
  std::string encoding_;
  std::optional<std::int64_t> offset_;
  std::array<Stage, 2> stages_;
};

}  // namespace troupe::data
