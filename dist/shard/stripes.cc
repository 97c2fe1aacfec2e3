#include "dist/shard/stripes.h"

#include <algorithm>

#include "core/base/checksum.h"

namespace troupe {
namespace {

constexpr Index kSmallestStripe = 4 << 20;  // A multiple of any machine's page.
constexpr Index kFewestBlocksInStripe = 8;

}  // namespace

Stripes::Stripes(const SafetensorsLayout& layout)
    : layout_(layout),
      stripe_bytes_(
          round_up(std::max(layout.header_bytes(), kFewestBlocksInStripe * layout.block_bytes()),
                   kSmallestStripe)) {}

ByteRange Stripes::own(Index stripe) const {
  return {std::min(stripe * stripe_bytes_, layout_.file_bytes()),
          std::min((stripe + 1) * stripe_bytes_, layout_.file_bytes())};
}

ByteRange Stripes::collected(Index stripe) const {
  const auto [begin, end] = own(stripe);
  return {begin, std::min(end + layout_.block_bytes(), layout_.file_bytes())};
}

std::vector<std::uint64_t> Stripes::checksums(Index stripe,
                                              std::span<const std::byte> bytes) const {
  const ByteRange range = own(stripe);
  std::vector<std::uint64_t> found;
  for (const ByteRange block : layout_.blocks_from(range)) {
    found.push_back(checksum_of(bytes.subspan(block.begin - range.begin, block.size())));
  }
  return found;
}

}  // namespace troupe
