// The format is an 8-byte little-endian length, a JSON header of that length, and the tensors'
// bytes.

#include "core/tensor/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Index kLengthBytes = 8;
constexpr Index kLargestHeader = 100'000'000;  // As in the reference reader.
constexpr Index kPieceBytes = 1 << 20;

std::string code_of(DType dtype) { return dtype == DType::kFloat32 ? "F32" : "F64"; }

Index rows_per_piece(ConstView view) { return ceil_div(kPieceBytes, view.row_bytes()); }

template <class T>
void write_tensor(File& file, const TensorLoan& tensor, Stream& stream) {
  const ConstView& values = tensor.values;
  const Index step = std::min(rows_per_piece(values), values.rows);
  Tensor scaled(stream.device(), values.dtype, step, values.cols);
  std::vector<T> host;
  for (Index row = 0; row < values.rows; row += step) {
    scaled.resize(std::min(step, values.rows - row));
    const View piece = scaled.view();
    stream.launch(kernels::scale(values.slice_rows(row, piece.rows), tensor.scale, piece));
    host.resize(piece.rows * piece.cols);
    stream.download(piece, host.data());
    if (!std::ranges::all_of(host, [](T value) { return std::isfinite(value); })) {
      throw Error("training diverged: '{}' has overflowed, and was not saved", tensor.name);
    }
    file.write(std::as_bytes(std::span(host)));
  }
}

}  // namespace

void write_safetensors(const Path& path, std::span<const TensorLoan> tensors, Stream& stream) {
  std::vector<TensorLoan> sorted(tensors.begin(), tensors.end());
  std::ranges::sort(sorted, {}, &TensorLoan::name);

  nlohmann::json header = nlohmann::json::object();
  Index offset = 0;
  for (const TensorLoan& tensor : sorted) {
    header[tensor.name] = {{"dtype", code_of(tensor.values.dtype)},
                           {"shape", tensor.shape},
                           {"data_offsets", {offset, offset + tensor.values.bytes()}}};
    offset += tensor.values.bytes();
  }
  std::string text = header.dump();
  // Padding aligns the values, for readers that map the file.
  const Index length = round_up(kLengthBytes + std::ssize(text), kMemoryAlignment) - kLengthBytes;
  text.resize(length, ' ');

  FileReplacement replacement(path);
  replacement.file().write(std::as_bytes(std::span(&length, 1)));
  replacement.file().write(text);
  for (const TensorLoan& tensor : sorted) {
    with_real_type(tensor.values.dtype,
                   [&]<class T>() { write_tensor<T>(replacement.file(), tensor, stream); });
  }
  replacement.file().sync();
  replacement.commit();
}

SafetensorsReader::SafetensorsReader(const Path& path) : file_(File::open(path)) {
  Index length = 0;
  file_.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length < 0 || length > std::min(kLargestHeader, file_.size() - kLengthBytes)) {
    throw InputError("{}: not a safetensors file, or cut short", file_.name());
  }
  std::string text(length, ' ');
  file_.read_at(kLengthBytes, std::as_writable_bytes(std::span(text)));

  const Index start = kLengthBytes + length;
  try {
    const auto header = nlohmann::json::parse(text);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto [begin, end] = entry.at("data_offsets").get<std::pair<Index, Index>>();
      if (begin < 0 || end < begin || end > file_.size() - start) {
        throw InputError("{}: the file is cut short in tensor '{}'", file_.name(), name);
      }
      entries_[name] = {entry.at("dtype"), entry.at("shape"), start + begin, start + end};
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: the header is damaged: {}", file_.name(), error.what());
  }
}

void SafetensorsReader::read(const std::string& name, std::span<const Index> shape,
                             View destination, Stream& stream) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw InputError("{}: there is no tensor '{}'", file_.name(), name);
  const Entry& entry = found->second;
  if (entry.dtype != code_of(destination.dtype) || !std::ranges::equal(entry.shape, shape) ||
      entry.end - entry.begin != destination.bytes()) {
    throw InputError("{}: tensor '{}' is {} {} in {} bytes, but the model needs {} {}",
                     file_.name(), name, entry.dtype, entry.shape, entry.end - entry.begin,
                     code_of(destination.dtype), shape);
  }
  const Index step = rows_per_piece(destination);
  std::vector<std::byte> host;
  for (Index row = 0; row < destination.rows; row += step) {
    const View piece = destination.slice_rows(row, std::min(step, destination.rows - row));
    host.resize(piece.bytes());
    file_.read_at(entry.begin + row * piece.row_bytes(), host);
    stream.upload(host.data(), piece);
  }
}

}  // namespace troupe
