#pragma once

// zlib, zstd and iconv behind one interface. They are fed what a file gives, rather than reading it
// themselves as gzread does, because that waits on a pipe until its buffer is full.

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/base/error.h"

namespace troupe::data {

/// It lies right after the text that was given, whereas damage to compressed data shows later.
class EncodingError : public InputError {
 public:
  using InputError::InputError;
};

class Codec {
 public:
  /// Null unless a file that starts with these bytes is gzip or zstd.
  static std::unique_ptr<Codec> decompressor_for(std::string_view start);
  /// To UTF-8. Throws InputError for a name that iconv does not know.
  static std::unique_ptr<Codec> decoder_of(const std::string& encoding);

  Codec() = default;
  Codec(Codec&&) = delete;
  virtual ~Codec() = default;

  /// Consumes some of the input, and returns how many bytes it wrote. If it does neither, it needs
  /// more input. Throws InputError for damaged data.
  virtual std::size_t convert(std::string_view& input, std::span<char> output) = 0;

  /// At the end of the input, of which `convert` has left `rest`. Returns how many last bytes it
  /// wrote. Throws InputError if the data is cut short.
  virtual std::size_t finish(std::string_view rest, std::span<char> output) = 0;
};

}  // namespace troupe::data
