#include "core/tensor/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/base/activity.h"
#include "core/base/checksum.h"
#include "core/base/parse.h"
#include "core/tensor/tensor.h"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Index kLengthBytes = 8;
constexpr Index kLargestHeader = 100'000'000;  // As in the reference reader.

constexpr const char* kMetadata = "__metadata__";
constexpr const char* kVersionKey = "troupe.checksums";
constexpr const char* kBlockKey = "troupe.block_bytes";
constexpr std::string_view kChecksumsVersion = "1";
constexpr Index kDigits = 16;
// Blocks grow in a file of over 8 GiB, so that the header stays within 2 MiB or so.
constexpr Index kMostBlocks = 1 << 17;

std::string checksums_key(const std::string& tensor) { return "troupe.xxh3." + tensor; }

std::string in_hex(std::span<const std::uint64_t> checksums) {
  return fmt::format("{:016x}", fmt::join(checksums, ""));
}

std::string code_of(DType dtype) {
  if (dtype == DType::kInt64) return "I64";
  return dtype == DType::kFloat32 ? "F32" : "F64";
}

File open_for_mapping(const Path& path) {
  revalidate(path);  // Another host may just have saved it.
  File file = File::open(path);
  // The lock lasts as long as the mapping. For its sake Linux's NFS server keeps a file that
  // another host replaces, and without it the next page would be a bus error.
  static_cast<void>(file.try_lock(File::Lock::kShared));
  return file;
}

}  // namespace

SafetensorsLayout::SafetensorsLayout(std::vector<TensorInfo> tensors,
                                     std::map<std::string, std::string> metadata)
    : tensors_(std::move(tensors)), metadata_(std::move(metadata)) {
  // The widest first, so that every value is aligned in a mapped file.
  std::ranges::sort(tensors_, {}, [](const TensorInfo& tensor) {
    return std::pair(-size_of(tensor.dtype), tensor.name);
  });
  for (const TensorInfo& tensor : tensors_) {
    const Index begin = data_bytes_;
    data_bytes_ += tensor.rows() * tensor.row_bytes();
    places_[tensor.name] = {begin, data_bytes_};
  }
  block_bytes_ = kSmallestCheckedBlock;
  while (block_bytes_ * kMostBlocks < data_bytes_) block_bytes_ *= 2;
  header_bytes_ =
      std::ssize(header(std::vector<std::uint64_t>(blocks_from({0, data_bytes_}).size())));
}

ByteRange SafetensorsLayout::bytes_of(const std::string& name) const {
  const auto [begin, end] = places_.at(name);
  return {header_bytes_ + begin, header_bytes_ + end};
}

std::vector<ByteRange> SafetensorsLayout::blocks_from(ByteRange range) const {
  std::vector<ByteRange> blocks;
  for (const TensorInfo& tensor : tensors_) {
    const auto [begin, end] = bytes_of(tensor.name);
    for (Index first = begin + round_up(std::max<Index>(range.begin - begin, 0), block_bytes_);
         first < std::min(end, range.end); first += block_bytes_) {
      blocks.push_back({first, std::min(first + block_bytes_, end)});
    }
  }
  return blocks;
}

std::string SafetensorsLayout::header(std::span<const std::uint64_t> checksums) const {
  nlohmann::json entries{
      {kMetadata, {{kVersionKey, kChecksumsVersion}, {kBlockKey, std::to_string(block_bytes_)}}}};
  for (const auto& [key, value] : metadata_) entries[kMetadata][key] = value;
  for (const auto& [name, dtype, shape] : tensors_) {
    const ByteRange place = places_.at(name);
    entries[name] = {
        {"dtype", code_of(dtype)}, {"shape", shape}, {"data_offsets", {place.begin, place.end}}};
    const Index blocks = ceil_div(place.size(), block_bytes_);
    entries[kMetadata][checksums_key(name)] = in_hex(checksums.first(blocks));
    checksums = checksums.subspan(blocks);
  }
  std::string text = std::string(kLengthBytes, ' ') + entries.dump();
  text.resize(round_up(std::ssize(text), kMemoryAlignment), ' ');
  const Index length = std::ssize(text) - kLengthBytes;
  std::memcpy(text.data(), &length, kLengthBytes);
  return text;
}

void SafetensorsWriter::append(const std::string& name, std::span<const std::byte> bytes) {
  constexpr Index kBytesInWrite = 1 << 20;
  Index& done = appended_[name];
  const Index offset = layout_.bytes_of(name).begin + std::exchange(done, done + std::ssize(bytes));
  if (offset != waiting_offset_ + std::ssize(waiting_) || std::ssize(waiting_) >= kBytesInWrite) {
    flush();
    waiting_offset_ = offset;
  }
  waiting_.insert(waiting_.end(), bytes.begin(), bytes.end());
}

void SafetensorsWriter::flush() {
  replacement_.file().write_at(waiting_offset_, waiting_);
  waiting_.clear();
}

void SafetensorsWriter::commit() {
  flush();
  const File written = File::open(replacement_.draft());
  std::vector<std::uint64_t> checksums;
  for (const ByteRange block : layout_.blocks_from({0, layout_.file_bytes()})) {
    checksums.push_back(checksum_of(written, block.begin, block.size()));
  }
  const std::string header = layout_.header(checksums);
  replacement_.file().write_at(0, std::as_bytes(std::span(header)));
  replacement_.file().sync();
  replacement_.commit();
}

ConstView SavedTensor::read(Index first, Index count) {
  const Index end = count == 0 ? 0 : ceil_div((first + count) * row_bytes(), block_bytes_);
  for (Index block = first * row_bytes() / block_bytes_; block < end; ++block) {
    if (is_checked_.at(block)) continue;
    check_block(block);
    is_checked_[block] = true;
    note_progress();
  }
  return values_.slice_rows(first, count);
}

void SavedTensor::check_block(Index block) const {
  const Index begin = block * block_bytes_;
  const Index bytes = std::min(block_bytes_, values_.bytes() - begin);
  const auto refuse = [&](std::string_view fault) {
    throw InputError("{}: tensor '{}' {}, within its rows {} to {}", file_name_, name_, fault,
                     begin / row_bytes(), (begin + bytes - 1) / row_bytes());
  };
  const std::uint64_t checksum = checksum_of(std::span(values_.data + begin, bytes));
  if (!checksums_.empty() &&
      checksums_.substr(block * kDigits, kDigits) != in_hex({&checksum, 1})) {
    refuse("is damaged: a checksum is wrong");
  }
  const Index values = bytes / size_of(values_.dtype);
  if (!is_finite({values_.data + begin, values_.dtype, 1, values, values})) {
    refuse("has a value that is not finite");
  }
}

SafetensorsReader::SafetensorsReader(const Path& path)
    : name_(path.string()), file_(open_for_mapping(path)) {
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
      if (name == kMetadata) {
        if (entry.contains(kVersionKey)) take_metadata(entry);
        continue;
      }
      const auto [begin, end] = entry.at("data_offsets").get<std::pair<Index, Index>>();
      if (begin < 0 || end < begin || end > size - start) {
        throw InputError("{}: the file is cut short in tensor '{}'", name_, name);
      }
      entries_[name] = {entry.at("dtype"), entry.at("shape"), {start + begin, start + end}};
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: the header is damaged: {}", name_, error.what());
  }
}

void SafetensorsReader::take_metadata(std::map<std::string, std::string> metadata) {
  metadata_ = std::move(metadata);
  if (metadata_[kVersionKey] != kChecksumsVersion) {
    throw InputError("{}: its checksums have version '{}', and this Troupe reads {}", name_,
                     metadata_[kVersionKey], kChecksumsVersion);
  }
  block_bytes_ = parse<Index>(metadata_[kBlockKey]).value_or(0);
  if (block_bytes_ < kSmallestCheckedBlock || block_bytes_ % kSmallestCheckedBlock != 0 ||
      block_bytes_ > kSmallestCheckedBlock << 20) {
    throw InputError("{}: the header is damaged: {} is '{}'", name_, kBlockKey,
                     metadata_[kBlockKey]);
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

RawTensor SafetensorsReader::raw(const std::string& name) const {
  const std::vector<Index>& shape = shape_of(name);
  const Entry& entry = entries_.at(name);
  return {entry.dtype, shape, file_.bytes().subspan(entry.bytes.begin, entry.bytes.size())};
}

TensorInfo SafetensorsReader::info_of(const std::string& name) const {
  const std::vector<Index>& shape = shape_of(name);
  constexpr Index kWidest = Index{1} << 40;
  const bool is_matrix =
      !shape.empty() && shape.size() <= 2 && shape.back() > 0 && shape.back() < kWidest;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt64}) {
    if (is_matrix && code_of(dtype) == entries_.at(name).dtype) return {name, dtype, shape};
  }
  throw InputError("{}: tensor '{}' is {} {}, which no model has", name_, name,
                   entries_.at(name).dtype, shape);
}

SavedTensor SafetensorsReader::tensor(const TensorInfo& wanted) const {
  const auto& [name, dtype, shape] = wanted;
  const bool has_shape = shape_of(name) == shape;
  const Entry& entry = entries_.at(name);
  const Index bytes = entry.bytes.size();
  if (!has_shape || entry.dtype != code_of(dtype) || bytes % wanted.row_bytes() != 0 ||
      bytes / wanted.row_bytes() != wanted.rows()) {
    throw InputError("{}: tensor '{}' is {} {} in {} bytes, but the model needs {} {}", name_, name,
                     entry.dtype, entry.shape, bytes, code_of(dtype), shape);
  }
  if (entry.bytes.begin % size_of(dtype) != 0) {
    throw InputError("{}: tensor '{}' starts at byte {}, which is not aligned", name_, name,
                     entry.bytes.begin);
  }
  SavedTensor saved;
  saved.file_name_ = name_;
  saved.name_ = name;
  saved.values_ = {file_.bytes().data() + entry.bytes.begin, dtype, wanted.rows(), shape.back(),
                   shape.back()};
  saved.block_bytes_ = block_bytes_;
  saved.is_checked_.resize(ceil_div(bytes, block_bytes_));
  if (const auto found = metadata_.find(checksums_key(name)); found != metadata_.end()) {
    saved.checksums_ = found->second;
    if (std::ssize(saved.checksums_) != std::ssize(saved.is_checked_) * kDigits) {
      throw InputError("{}: tensor '{}' is damaged: its checksums are of another size", name_,
                       name);
    }
  }
  return saved;
}

}  // namespace troupe
