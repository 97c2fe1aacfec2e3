#include "dist/shard/stripes.h"

#include <algorithm>

#include "core/base/activity.h"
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

checkpoint::Fingerprint read_back(const Path& path, const SafetensorsLayout& layout,
                                  std::span<const std::uint64_t> checksums) {
  revalidate(path);
  const File file = File::open(path);
  file.drop_cached_pages();
  const auto require = [&](bool holds, ByteRange range) {
    if (holds) return;
    throw Error("{}: bytes {} to {} do not read back as they were written", path.string(),
                range.begin, range.end);
  };
  require(file.size() == layout.file_bytes(), {0, layout.file_bytes()});

  const std::string header = layout.header(checksums);
  const Stripes stripes(layout);
  Checksum whole;
  std::vector<std::byte> bytes;
  for (Index stripe = 0; stripe < stripes.count(); ++stripe) {
    const ByteRange own = stripes.own(stripe);
    bytes.resize(stripes.collected(stripe).size());
    file.read_at(own.begin, bytes);
    if (stripe == 0) {
      require(std::ranges::equal(std::as_bytes(std::span(header)),
                                 std::span(bytes).first(header.size())),
              {0, layout.header_bytes()});
    }
    const std::vector<std::uint64_t> found = stripes.checksums(stripe, bytes);
    require(std::ranges::equal(found, checksums.first(found.size())), own);
    checksums = checksums.subspan(found.size());
    whole.add(std::span(bytes).first(own.size()));
    note_progress();
  }
  return {layout.file_bytes(), whole.value()};
}

}  // namespace troupe
