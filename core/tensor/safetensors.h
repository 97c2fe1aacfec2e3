#pragma once

// The format is an 8-byte little-endian length, a JSON header of that length, and the tensors'
// bytes. Troupe adds a checksum for each block of each tensor to the header's metadata, which other
// programs pass over. docs/formats.md has the keys.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "kernels/view.h"

namespace troupe {

struct TensorInfo {
  [[nodiscard]] Index rows() const { return shape.size() == 1 ? 1 : shape.front(); }
  [[nodiscard]] Index row_bytes() const { return shape.back() * size_of(dtype); }

  std::string name;
  DType dtype{};
  std::vector<Index> shape;  ///< [columns] or [rows, columns]
};

/// In bytes. The kernel maps this much around a row that is read in any case.
inline constexpr Index kSmallestCheckedBlock = 64 << 10;

/// Bytes of a file.
struct ByteRange {
  [[nodiscard]] Index size() const { return end - begin; }

  Index begin = 0;
  Index end = 0;
};

/// Where everything lies in a .safetensors file. It follows from the tensors' names and shapes
/// alone, so that several processes can each write a part.
class SafetensorsLayout {
 public:
  explicit SafetensorsLayout(std::vector<TensorInfo> tensors,
                             std::map<std::string, std::string> metadata = {});

  [[nodiscard]] Index header_bytes() const { return header_bytes_; }
  [[nodiscard]] Index file_bytes() const { return header_bytes_ + data_bytes_; }
  [[nodiscard]] ByteRange bytes_of(const std::string& name) const;

  /// The most that one checksum covers. A tensor's blocks count from its own start.
  [[nodiscard]] Index block_bytes() const { return block_bytes_; }
  /// Those that start within the range, in order.
  [[nodiscard]] std::vector<ByteRange> blocks_from(ByteRange range) const;

  /// What the file starts with, given the checksums of all its blocks.
  [[nodiscard]] std::string header(std::span<const std::uint64_t> checksums) const;

 private:
  std::vector<TensorInfo> tensors_;          ///< In the order of the file.
  std::map<std::string, ByteRange> places_;  ///< From the header's end.
  std::map<std::string, std::string> metadata_;
  Index data_bytes_ = 0;
  Index block_bytes_ = 0;
  Index header_bytes_ = 0;
};

/// Writes a .safetensors file in one process, and replaces any earlier one only when it is whole.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const Path& path, SafetensorsLayout layout)
      : layout_(std::move(layout)), replacement_(path) {}

  /// The next bytes of a tensor.
  void append(const std::string& name, std::span<const std::byte> bytes);
  /// Once all tensors are full.
  void commit();

 private:
  void flush();

  SafetensorsLayout layout_;
  FileReplacement replacement_;
  std::map<std::string, Index> appended_;  ///< The bytes of each tensor so far.
  std::vector<std::byte> waiting_;
  Index waiting_offset_ = 0;
};

/// One tensor of a mapped file. A block is checked when it is first read, so reading a few rows of
/// a table costs no more than those. It must not outlive its reader.
class SavedTensor {
 public:
  [[nodiscard]] Index rows() const { return values_.rows; }
  [[nodiscard]] Index row_bytes() const { return values_.row_bytes(); }

  /// In host memory. Throws InputError, which names the tensor, if they are damaged or not finite.
  ConstView read(Index first, Index count);
  ConstView read_all() { return read(0, rows()); }

 private:
  friend class SafetensorsReader;

  void check_block(Index block) const;

  std::string file_name_;
  std::string name_;
  ConstView values_;
  Index block_bytes_ = 1;
  std::string_view checksums_;  ///< In hexadecimal. Empty if the file has none.
  std::vector<bool> is_checked_;
};

/// A tensor of any type, with nothing checked. It must not outlive its reader.
struct RawTensor {
  std::string dtype;  ///< As the file spells it.
  std::vector<Index> shape;
  std::span<const std::byte> bytes;
};

/// A .safetensors file, mapped into memory.
class SafetensorsReader {
 public:
  /// Checks the header against the file's size.
  explicit SafetensorsReader(const Path& path);

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  // These two throw InputError if there is no such tensor.
  [[nodiscard]] const std::vector<Index>& shape_of(const std::string& name) const;
  [[nodiscard]] RawTensor raw(const std::string& name) const;

  /// Likewise, and unless it is a vector or a matrix of a type that Troupe computes with.
  [[nodiscard]] TensorInfo info_of(const std::string& name) const;

  /// Throws InputError unless the file has exactly this tensor. It reads none of it.
  [[nodiscard]] SavedTensor tensor(const TensorInfo& wanted) const;

  /// See MappedFile::release_pages.
  void release_pages() const { file_.release_pages(); }

 private:
  struct Entry {
    std::string dtype;
    std::vector<Index> shape;
    ByteRange bytes;
  };

  void take_metadata(std::map<std::string, std::string> metadata);

  std::string name_;
  MappedFile file_;
  std::map<std::string, Entry> entries_;
  Index block_bytes_ = kSmallestCheckedBlock;
  std::map<std::string, std::string> metadata_;  ///< Empty if it has no checksums.
};

}  // namespace troupe
