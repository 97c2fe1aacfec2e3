#pragma once

// Numbers and texts as the bytes of prepared data. A varint is LEB128, and all else little-endian.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/base/error.h"

namespace troupe::data {

/// Stored bytes are not what was written.
class Damage : public Error {
 public:
  using Error::Error;
};

template <class T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

inline void put_varint(std::uint64_t number, std::string& bytes) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<char>(number | 0x80));
  bytes.push_back(static_cast<char>(number));
}

template <class T>
void put_fixed(const T& value, std::string& bytes) {
  bytes += bytes_of(std::span(&value, 1));
}

inline void put_text(std::string_view text, std::string& bytes) {
  put_varint(text.size(), bytes);
  bytes += text;
}

/// Throws Damage rather than read past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : left_(bytes) {}

  [[nodiscard]] std::size_t left() const { return left_.size(); }

  static void require(bool holds) {
    if (!holds) [[unlikely]] {
      throw Damage("the prepared data is malformed");
    }
  }

  std::uint64_t varint() {
    std::uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      require(!left_.empty() && shift < 64);
      const auto byte = static_cast<std::uint8_t>(left_.front());
      left_.remove_prefix(1);
      number |= static_cast<std::uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return number;
    }
  }

  /// A number of things that follow, each of which takes a byte or more.
  std::size_t count() {
    const std::uint64_t number = varint();
    require(number <= left());
    return number;
  }

  std::string_view take(std::size_t size) {
    require(size <= left());
    const std::string_view taken(left_.begin(), left_.begin() + size);
    left_.remove_prefix(size);
    return taken;
  }

  std::string_view text() { return take(varint()); }

  template <class T>
  T fixed() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view left_;
};

}  // namespace troupe::data
