// The format is an 8-byte little-endian length, a JSON header of that length, and the tensors'
// bytes.

#include "core/tensor/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/tensor/tensor.h"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Index kLengthBytes = 8;
constexpr Index kLargestHeader = 100'000'000;  // As in the reference reader.

std::string code_of(DType dtype) {
  if (dtype == DType::kInt64) return "I64";
  return dtype == DType::kFloat32 ? "F32" : "F64";
}

}  // namespace

SafetensorsLayout::SafetensorsLayout(std::vector<TensorInfo> tensors) {
  // The widest first, so that every value is aligned in a mapped file.
  std::ranges::sort(tensors, {}, [](const TensorInfo& tensor) {
    return std::pair(-size_of(tensor.dtype), tensor.name);
  });
  nlohmann::json entries = nlohmann::json::object();
  for (Index offset = 0; const auto& [name, dtype, shape] : tensors) {
    offsets_[name] = offset;
    offset += std::accumulate(shape.begin(), shape.end(), size_of(dtype), std::multiplies());
    entries[name] = {
        {"dtype", code_of(dtype)}, {"shape", shape}, {"data_offsets", {offsets_[name], offset}}};
  }
  header_ = std::string(kLengthBytes, ' ') + entries.dump();
  header_.resize(round_up(std::ssize(header_), kMemoryAlignment), ' ');
  const Index length = std::ssize(header_) - kLengthBytes;
  std::memcpy(header_.data(), &length, kLengthBytes);
}

void SafetensorsLayout::write_rows(File& file, const std::string& name, Index first_row,
                                   ConstView rows) const {
  check_finite(rows, name);
  file.write_at(std::ssize(header_) + offsets_.at(name) + first_row * rows.row_bytes(),
                {rows.data, static_cast<std::size_t>(rows.bytes())});
}

SafetensorsReader::SafetensorsReader(const Path& path)
    : name_(path.string()), file_(File::open(path)) {
  const std::span<const std::byte> bytes = file_.bytes();
  const Index size = std::ssize(bytes);
  Index length = -1;
  if (size >= kLengthBytes) std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length < 0 || length > std::min(kLargestHeader, size - kLengthBytes)) {
    throw InputError("{}: not a safetensors file, or cut short", name_);
  }

  const Index start = kLengthBytes + length;
  try {
    const auto header = nlohmann::json::parse(
        std::string_view(reinterpret_cast<const char*>(bytes.data()) + kLengthBytes, length));
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto [begin, end] = entry.at("data_offsets").get<std::pair<Index, Index>>();
      if (begin < 0 || end < begin || end > size - start) {
        throw InputError("{}: the file is cut short in tensor '{}'", name_, name);
      }
      entries_[name] = {entry.at("dtype"), entry.at("shape"), start + begin, start + end};
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: the header is damaged: {}", name_, error.what());
  }
}

std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> all;
  for (const auto& [name, entry] : entries_) all.push_back(name);
  return all;
}

const std::vector<Index>& SafetensorsReader::shape_of(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw InputError("{}: there is no tensor '{}'", name_, name);
  return found->second.shape;
}

ConstView SafetensorsReader::view(const TensorInfo& wanted) const {
  const auto& [name, dtype, shape] = wanted;
  const bool has_shape = shape_of(name) == shape;
  const Entry& entry = entries_.at(name);
  const ConstView values{file_.bytes().data() + entry.begin, dtype,
                         shape.size() == 1 ? 1 : shape.front(), shape.back(), shape.back()};
  const Index bytes = entry.end - entry.begin;
  if (!has_shape || entry.dtype != code_of(dtype) || bytes % values.row_bytes() != 0 ||
      bytes / values.row_bytes() != values.rows) {
    throw InputError("{}: tensor '{}' is {} {} in {} bytes, but the model needs {} {}", name_, name,
                     entry.dtype, entry.shape, bytes, code_of(dtype), shape);
  }
  if (entry.begin % size_of(dtype) != 0) {
    throw InputError("{}: tensor '{}' starts at byte {}, which is not aligned", name_, name,
                     entry.begin);
  }
  return values;
}

}  // namespace troupe
