#pragma once

// The files of the cache: arrays of bytes, each with a checksum. docs/formats.md has the layout.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/base/checksum.h"
#include "core/base/file.h"

namespace troupe::data {

/// Writes arrays that all grow at once. The first goes straight to the file, and so should be the
/// largest; the others wait in scratch files.
class ArrayWriter {
 public:
  /// `fingerprint` stands for all that the arrays were made from.
  ArrayWriter(File& file, Path scratch_folder, std::uint64_t fingerprint);

  void append(std::size_t array, std::span<const std::byte> bytes);
  void finish();

 private:
  struct Array {
    std::optional<File> scratch;
    std::int64_t size = 0;
    Checksum checksum;
  };

  void write(std::span<const std::byte> bytes);
  void pad();

  File& file_;
  Path scratch_folder_;
  std::int64_t written_ = 0;
  std::vector<Array> arrays_;
};

/// What an ArrayWriter wrote, mapped.
class ArrayFile {
 public:
  static constexpr std::int64_t kMostResidentBytes = 32 << 20;

  /// Null if it has another version or fingerprint. Checks every byte, and throws Error if the file
  /// is damaged.
  static std::shared_ptr<const ArrayFile> open(File file, std::uint64_t fingerprint,
                                               std::int64_t most_resident = kMostResidentBytes);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  template <class T>
  [[nodiscard]] std::span<const T> array(std::size_t index) const {
    const std::span<const std::byte> bytes = bytes_of(index);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  /// Of one whole array.
  [[nodiscard]] std::uint64_t checksum_of(std::span<const std::byte> array) const;

  /// Whether the file is too large to let its pages gather in the process.
  [[nodiscard]] bool is_large() const { return is_large_; }
  /// Copies part of an array without touching the mapping, where a fault would bring in 64 KiB or
  /// more.
  void read(std::span<const std::byte> part, std::span<std::byte> to) const {
    file_.read_at(part.data() - mapped_.bytes().data(), to);
  }
  void release_pages() const { mapped_.release_pages(); }

  struct Entry {
    std::int64_t offset;
    std::int64_t size;
    std::uint64_t checksum;
  };

 private:
  ArrayFile(File file, std::vector<Entry> entries, bool is_large);

  [[nodiscard]] std::span<const std::byte> bytes_of(std::size_t index) const;

  File file_;
  MappedFile mapped_;
  std::vector<Entry> entries_;
  bool is_large_;
};

}  // namespace troupe::data
