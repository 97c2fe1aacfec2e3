#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/data/io/utf16.h"

namespace troupe::data {

/// Turns a file's bytes, chunk by chunk, into 8-bit text with an LF at the end of each line.
class TextDecoder {
 public:
  TextDecoder();
  TextDecoder(TextDecoder&&) = delete;
  ~TextDecoder();

  /// An empty chunk is the end of the file.
  std::string decode(std::string chunk);

 private:
  class Inflater;

  void unify_line_ends(std::string& text);

  bool is_first_chunk_ = true;
  bool has_text_ = false;
  std::optional<bool> cr_ends_lines_;
  bool after_cr_ = false;
  std::unique_ptr<Inflater> gzip_;
  std::optional<Utf16Decoder> utf16_;
};

}  // namespace troupe::data
