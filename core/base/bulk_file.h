#pragma once

#include <array>
#include <memory>

#include "core/base/file.h"

namespace troupe {

/// A large new file that is written once, from start to end. Where the file system allows it, the
/// bytes go past the page cache, which would hold them a second time and costs ten times the
/// processor time.
class BulkFile {
 public:
  static constexpr std::size_t kBlockBytes = 4 << 20;

  explicit BulkFile(const Path& path);

  void write(std::span<const std::byte> bytes);
  /// Returns when all would survive a power cut.
  void finish();

 private:
  struct alignas(4096) Block {
    std::array<std::byte, kBlockBytes> bytes;
  };

  void flush();

  File file_;
  bool is_direct_;
  std::unique_ptr<Block> block_;
  std::size_t filled_ = 0;
};

}  // namespace troupe
