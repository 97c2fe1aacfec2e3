#include "dist/checkpoint/part.h"

#include <cmath>
#include <cstring>

#include "core/tensor/tensor.h"
#include "dist/checkpoint/checkpoint.pb.h"
#include "kernels/packed_rows.h"

namespace troupe::checkpoint {
namespace {

constexpr Index kAlignment = 8;
constexpr Index kLongestHeader = 1 << 16;
constexpr Index kWidestRow = Index{1} << 40;

std::span<const std::byte> bytes_of(ConstView rows) {
  return {rows.data, static_cast<std::size_t>(rows.bytes())};
}

/// A packed word is as finite as its even column.
void check_odd_columns(ConstView packed, std::string_view name) {
  std::vector<float> odd(packed.rows * packed.cols);
  std::transform(packed.row<float>(0), packed.row<float>(packed.rows), odd.begin(),
                 [](float word) { return kernels::unpack(std::bit_cast<std::uint32_t>(word), 1); });
  packed.data = std::as_bytes(std::span(odd)).data();
  check_finite(packed, name);
}

const std::byte* take_padded(std::span<const std::byte>& bytes, Index count, Index each = 1) {
  if (count < 0 || (each > 0 && count > std::ssize(bytes) / each) ||
      round_up(count * each, kAlignment) > std::ssize(bytes)) {
    throw InputError("a chunk of rows is cut short");
  }
  return std::exchange(bytes, bytes.subspan(round_up(count * each, kAlignment))).data();
}

ConstView take_rows(std::span<const std::byte>& bytes, DType dtype, Index rows, Index cols) {
  if (cols < 0 || cols > kWidestRow) throw InputError("a chunk has rows of {} columns", cols);
  return {take_padded(bytes, rows, cols * size_of(dtype)), dtype, rows, cols, cols};
}

}  // namespace

void PartWriter::write(const RowChunk& chunk) {
  check_finite(chunk.parts.front(), chunk.name);
  if (chunk.is_packed) check_odd_columns(chunk.parts.front(), chunk.name);
  stored::ChunkHeader header;
  header.set_name(chunk.name);
  header.set_scale(chunk.scale);
  header.set_rows(chunk.ids.rows);
  header.set_id_width(chunk.ids.cols);
  header.set_is_float64(chunk.parts.front().dtype == DType::kFloat64);
  header.set_is_packed(chunk.is_packed);
  for (const ConstView part : chunk.parts) header.add_widths(part.cols);

  const std::string text = header.SerializeAsString();
  const Index length = std::ssize(text);
  write_padded(std::as_bytes(std::span(&length, 1)));
  write_padded(std::as_bytes(std::span(text)));
  write_padded(bytes_of(chunk.ids));
  for (const ConstView part : chunk.parts) write_padded(bytes_of(part));
}

Fingerprint PartWriter::finish() {
  file_.finish();
  return {bytes_, checksum_.value()};
}

void PartWriter::write_padded(std::span<const std::byte> bytes) {
  static constexpr std::array<std::byte, kAlignment> kZeros{};
  const Index padding = round_up(std::ssize(bytes), kAlignment) - std::ssize(bytes);
  for (const std::span<const std::byte> piece : {bytes, std::span(kZeros).first(padding)}) {
    file_.write(piece);
    checksum_.add(piece);
    bytes_ += std::ssize(piece);
  }
}

RowChunk take_chunk(std::span<const std::byte>& bytes) {
  Index length = 0;
  std::memcpy(&length, take_padded(bytes, sizeof length), sizeof length);
  const std::byte* text = take_padded(bytes, length);
  stored::ChunkHeader header;
  RowChunk chunk;
  if (length > kLongestHeader || !header.ParseFromArray(text, static_cast<int>(length)) ||
      header.widths_size() != std::ssize(chunk.parts) || header.id_width() < 1 ||
      !std::isfinite(header.scale()) || header.scale() <= 0) {
    throw InputError("the header of a chunk of rows is malformed");
  }
  chunk.name = header.name();
  chunk.scale = header.scale();
  chunk.is_packed = header.is_packed();
  chunk.ids = take_rows(bytes, DType::kInt64, header.rows(), header.id_width());
  for (int index = 0; ConstView & part : chunk.parts) {
    part = take_rows(bytes, header.is_float64() ? DType::kFloat64 : DType::kFloat32, header.rows(),
                     header.widths(index++));
  }
  return chunk;
}

}  // namespace troupe::checkpoint
