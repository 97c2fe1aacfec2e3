#include "core/base/bulk_file.h"

#include <algorithm>
#include <utility>

#include "core/base/activity.h"

namespace troupe {

BulkFile::BulkFile(const Path& path)
    : file_(File::create(path)),
      is_direct_(file_.try_set_direct(true)),
      block_(std::make_unique_for_overwrite<Block>()) {}

void BulkFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), block_->bytes.size() - filled_);
    std::ranges::copy(bytes.first(count), block_->bytes.begin() + filled_);
    filled_ += count;
    bytes = bytes.subspan(count);
    if (filled_ < block_->bytes.size()) continue;
    flush();
    // One long sync at the end would look like a stall.
    if (!is_direct_) file_.sync();
  }
}

void BulkFile::finish() {
  // The last bytes are no whole block.
  if (is_direct_) is_direct_ = !file_.try_set_direct(false);
  flush();
  file_.sync();
  file_.close();
}

void BulkFile::flush() {
  file_.write(std::span(block_->bytes).first(std::exchange(filled_, 0)));
  note_progress();
}

}  // namespace troupe
