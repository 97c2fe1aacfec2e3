#include "core/base/checksum.h"

#include <xxhash.h>

#include <algorithm>
#include <new>
#include <vector>

#include "core/base/activity.h"

namespace troupe {

void Checksum::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

Checksum::Checksum() : state_(XXH3_createState()) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Checksum::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

std::uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

std::uint64_t checksum_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::uint64_t checksum_of(const File& file, std::int64_t offset, std::int64_t size) {
  constexpr std::int64_t kBlockBytes = 256 << 10;
  Checksum sum;
  std::vector<std::byte> block;
  for (std::int64_t done = 0; done < size; done += kBlockBytes) {
    block.resize(std::min(kBlockBytes, size - done));
    file.read_at(offset + done, block);
    sum.add(block);
    note_progress();
  }
  return sum.value();
}

std::uint64_t checksum_of(const Path& file) {
  const File opened = File::open(file);
  return checksum_of(opened, 0, opened.size());
}

}  // namespace troupe
