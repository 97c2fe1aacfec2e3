#include "core/data/encode/chunk.h"

#include <algorithm>
#include <cstring>

#include "core/data/io/bytes.h"

namespace troupe::data {
namespace {

/// Calls `body` with a number of the unsigned type of so many bytes.
template <class Body>
void with_unsigned(std::uint64_t bytes, const Body& body) {
  if (bytes == 1) return body(std::uint8_t{});
  if (bytes == 2) return body(std::uint16_t{});
  if (bytes == 4) return body(std::uint32_t{});
  body(std::uint64_t{});
}

/// As differences from the least, in the fewest bytes that hold them all. It vectorises.
void put_indices(std::span<const Index> indices, std::string& bytes) {
  put_varint(indices.size(), bytes);
  if (indices.empty()) return;
  Index least = indices.front();
  Index most = least;
  for (const Index index : indices) {
    least = std::min(least, index);
    most = std::max(most, index);
  }
  std::uint64_t width = 1;
  while (width < sizeof(Index) && (most - least) >> (8 * width) != 0) width *= 2;
  put_fixed(least, bytes);
  put_varint(width, bytes);
  bytes.resize(bytes.size() + indices.size() * width);
  char* to = bytes.data() + bytes.size() - indices.size() * width;
  with_unsigned(width, [&, least, to]<class Narrow>(Narrow /*type*/) {
    for (std::size_t at = 0; const Index index : indices) {
      const auto narrow = static_cast<Narrow>(index - least);
      std::memcpy(to + at++ * sizeof narrow, &narrow, sizeof narrow);
    }
  });
}

std::vector<Index> read_indices(ByteReader& bytes) {
  std::vector<Index> indices(bytes.count());
  if (indices.empty()) return indices;
  const auto least = bytes.fixed<Index>();
  with_unsigned(bytes.varint(), [&]<class Narrow>(Narrow narrow) {
    const char* const from = bytes.take(indices.size() * sizeof narrow).data();
    for (std::size_t at = 0; Index & index : indices) {
      std::memcpy(&narrow, from + at++ * sizeof narrow, sizeof narrow);
      index = least + static_cast<Index>(narrow);
    }
  });
  return indices;
}

template <class T>
std::vector<T> read_array(ByteReader& bytes) {
  const std::string_view all = bytes.text();
  std::vector<T> values(all.size() / sizeof(T));
  all.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

}  // namespace

std::string pack_chunk(Index examples, std::span<const Tokenised> fields,
                       std::span<const Index> places) {
  std::string bytes;
  put_varint(examples, bytes);
  put_indices(places, bytes);
  for (const auto& [values, tokens, long_texts] : fields) {
    put_varint(values.offsets.size(), bytes);
    for (const std::vector<Index>& level : values.offsets) put_indices(level, bytes);
    put_indices(values.ids, bytes);
    put_text(bytes_of<RawKey>(values.keys), bytes);
    put_text(bytes_of<double>(values.numbers), bytes);
    put_varint(tokens.tokens().size(), bytes);
    for (const std::string& token : tokens.tokens()) put_text(token, bytes);
  }
  return bytes;
}

Chunk::Chunk(std::string packed) : bytes_(std::move(packed)) {
  ByteReader bytes(bytes_);
  size = static_cast<Index>(bytes.varint());
  places = read_indices(bytes);
  while (bytes.left() > 0) {
    Ragged& values = fields.emplace_back(bytes.count());
    for (std::vector<Index>& level : values.offsets) level = read_indices(bytes);
    values.ids = read_indices(bytes);
    values.keys = read_array<RawKey>(bytes);
    values.numbers = read_array<double>(bytes);
    for (std::string_view& token : tokens.emplace_back(bytes.count())) token = bytes.text();
  }
}

void Chunk::select(std::span<const Index> examples) {
  size = std::ssize(examples);
  for (Ragged& values : fields) values = values.select(examples);
}

}  // namespace troupe::data
