#pragma once

// The files of the cache: blocks of bytes, each with a checksum, and a table of them. A block
// belongs to a section, and is known by its number there. docs/formats.md has the layout.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/file.h"
#include "core/data/io/bytes.h"

namespace troupe::data {

/// An entry of the table.
struct BlockEntry {
  std::uint64_t section = 0;
  std::int64_t offset = 0;
  std::int64_t size = 0;
  std::uint64_t checksum = 0;
};

class BlockWriter {
 public:
  /// `fingerprint` stands for all that the blocks are made from. Without a file, the bytes stay in
  /// memory.
  BlockWriter(File* file, std::uint64_t fingerprint);

  void add(int section, std::string_view block);
  /// Returns the bytes that are in memory.
  std::string finish();

 private:
  void write(std::string_view bytes);
  void flush();

  File* file_;
  std::string unwritten_;
  std::int64_t size_ = 0;
  std::vector<BlockEntry> table_;
};

/// What a BlockWriter wrote. Threads may share it.
class BlockFile {
 public:
  static constexpr int kMostSections = 8;

  // These read only the table, and throw Damage if that or the fingerprint is wrong.
  BlockFile(File file, std::uint64_t fingerprint);
  BlockFile(std::string bytes, std::uint64_t fingerprint);
  BlockFile(BlockFile&&) = delete;

  [[nodiscard]] Index count(int section) const { return std::ssize(sections_.at(section)); }
  /// Throws Damage if the block is not as it was written.
  [[nodiscard]] std::string read(int section, Index block) const;
  /// Has the system fetch a block in the background.
  void read_ahead(int section, Index block) const;

  /// Empty unless the file has a name.
  [[nodiscard]] std::optional<Path> path() const;
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t size_of(int section) const;
  /// Of the table, and so of everything.
  [[nodiscard]] std::uint64_t checksum() const { return checksum_; }

 private:
  void read_table(std::uint64_t fingerprint);
  [[nodiscard]] std::string read_bytes(std::int64_t offset, std::int64_t size) const;
  void require(bool holds) const;

  std::optional<File> file_;
  std::optional<MappedFile> mapped_;  ///< Only for advice. A fault would end the process.
  std::string bytes_;
  std::int64_t size_;
  std::uint64_t checksum_ = 0;
  std::vector<std::vector<BlockEntry>> sections_{kMostSections};
};

using BlockFilePtr = std::shared_ptr<const BlockFile>;

}  // namespace troupe::data
