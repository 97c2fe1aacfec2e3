#include "core/data/encode/packed_row.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/data/io/bytes.h"

namespace troupe::data {
namespace {

// A number's first varint has in its lowest bits how many decimal places it has, or else this.
constexpr std::uint64_t kBinary = 7;
constexpr int kKindBits = 3;
constexpr std::array<double, kBinary> kPowersOfTen{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6};

/// Appends to a string through a small buffer, so that a value can be written with no branch on its
/// size, which no processor could predict.
class RowBuffer {
 public:
  explicit RowBuffer(std::string& bytes) : bytes_(bytes) {}  // NOLINT(*-member-init): it is hot.

  void varint(std::uint64_t number) {
    for (; number >> 21 != 0; number >>= 7) put(static_cast<std::uint8_t>(number | 0x80), 1);
    const std::uint64_t has_second = (number + 0x1FFF80) >> 21;
    const std::uint64_t has_third = (number + 0x1FC000) >> 21;
    put((number & 0x7F) | has_second << 7 | (number & 0x3F80) << 1 | has_third << 15 |
            (number & 0x1FC000) << 2,
        1 + has_second + has_third);
  }

  /// The first `size` bytes of the value.
  template <class T>
  void put(const T& value, std::size_t size = sizeof(T)) {
    if (size_ + sizeof value > buffer_.size()) flush();
    std::memcpy(buffer_.data() + size_, &value, sizeof value);
    size_ += size;
  }

  void flush() { bytes_.append(buffer_.data(), std::exchange(size_, 0)); }

 private:
  std::string& bytes_;
  std::size_t size_ = 0;
  std::array<char, 256> buffer_;
};

bool has_same_bits(double one, double other) {
  return std::bit_cast<std::uint64_t>(one) == std::bit_cast<std::uint64_t>(other);
}

/// Without loss. Most numbers were short decimals in their file, and stay as short.
void put_number(double number, RowBuffer& row) {
  if (const double size = std::abs(number); size < 1e9) {
    std::uint64_t places = kPowersOfTen.size() - 1;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): the result is checked.
    auto digits = static_cast<std::int64_t>(size * kPowersOfTen.back() + 0.5);
    if (static_cast<double>(digits) / kPowersOfTen.back() == size) {
      for (; places > 0 && digits % 10 == 0; --places) digits /= 10;
      return row.varint((digits << 1 | (std::signbit(number) ? 1 : 0)) << kKindBits | places);
    }
  }
  const bool is_float = std::abs(number) <= std::numeric_limits<float>::max() &&
                        has_same_bits(static_cast<float>(number), number);
  row.varint((is_float ? 0 : 1) << kKindBits | kBinary);
  is_float ? row.put(static_cast<float>(number)) : row.put(number);
}

double read_number(ByteReader& bytes) {
  const std::uint64_t first = bytes.varint();
  const std::uint64_t places = first & kBinary;
  const auto rest = static_cast<std::int64_t>(first >> kKindBits);
  if (places == kBinary) return rest == 0 ? bytes.fixed<float>() : bytes.fixed<double>();
  const double size = static_cast<double>(rest >> 1) / kPowersOfTen[places];
  return (rest & 1) == 0 ? size : -size;
}

using KeyBytes = std::array<char, sizeof(RawKey)>;

/// The top byte tells a key's kind. Those of the others that are not zeros at the end follow it.
void put_key(RawKey key, RowBuffer& row) {
  const auto all = std::bit_cast<KeyBytes>(key);
  std::size_t size = all.size() - 1;
  while (size > 0 && all[size - 1] == 0) --size;
  row.varint((key.high >> 56) * all.size() + size);
  row.put(all, size);
}

RawKey read_key(ByteReader& bytes) {
  KeyBytes all{};
  const std::uint64_t first = bytes.varint();
  bytes.take(first % all.size()).copy(all.data(), all.size());
  all.back() = static_cast<char>(first / all.size());
  return std::bit_cast<RawKey>(all);
}

/// Returns the number of ids.
std::size_t read_lengths(ByteReader& bytes, Ragged& to) {
  std::size_t count = 1;
  for (std::vector<Index>& offsets : to.offsets) {
    const Index start = offsets.back();
    for (; count > 0; --count) {
      offsets.push_back(offsets.back() + static_cast<Index>(bytes.count()));
    }
    count = offsets.back() - start;
    ByteReader::require(count <= bytes.left());
  }
  return count;
}

}  // namespace

void append_row(std::span<const RowField> fields, std::span<const Ragged> from, Index example,
                std::string& bytes) {
  RowBuffer row(bytes);
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const RowField& field = fields[index];
    const Ragged& values = from[index];
    Index first = example;
    Index end = example + 1;
    for (const std::vector<Index>& offsets : values.offsets) {
      for (Index at = first; at < end; ++at) row.varint(offsets[at + 1] - offsets[at]);
      first = offsets[first];
      end = offsets[end];
    }
    if (field.content == Content::kNumbers) {
      for (Index at = first * field.width; at < end * field.width; ++at) {
        put_number(values.numbers[at], row);
      }
    } else if (field.content == Content::kKeys) {
      for (Index at = first; at < end; ++at) put_key(values.keys[at], row);
    } else {
      for (Index at = first; at < end; ++at) row.varint(values.ids[at]);
    }
  }
  row.flush();
}

void read_row(std::span<const RowField> fields, std::string_view row, std::span<Ragged> to) {
  ByteReader bytes(row);
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const RowField& field = fields[index];
    Ragged& values = to[index];
    for (std::size_t left = read_lengths(bytes, values); left > 0; --left) {
      std::uint64_t id = 0;
      if (field.content == Content::kNumbers) {
        for (Index at = 0; at < field.width; ++at) values.numbers.push_back(read_number(bytes));
      } else if (field.content == Content::kKeys) {
        values.keys.push_back(read_key(bytes));
      } else {
        id = bytes.varint();
        ByteReader::require(std::cmp_less(id, field.ids));
      }
      values.ids.push_back(static_cast<Index>(id));
    }
  }
  ByteReader::require(bytes.left() == 0);
}

}  // namespace troupe::data
