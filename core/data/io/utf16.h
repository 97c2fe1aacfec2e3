#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe::data {

/// Turns UTF-16 into UTF-8, chunk by chunk.
class Utf16Decoder {
 public:
  /// From the start of a file: a byte-order mark, or ASCII characters that are two bytes wide.
  static std::optional<Utf16Decoder> detect(std::string_view start);

  std::string decode(std::string_view chunk, bool is_last);

 private:
  explicit Utf16Decoder(bool big_endian) : big_endian_(big_endian) {}

  bool big_endian_;
  std::string incomplete_;  ///< The start of a character that the next chunk finishes.
};

}  // namespace troupe::data
