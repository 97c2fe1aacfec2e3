#include "core/data/batch/block_shuffle.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace troupe::data {
namespace {

/// Steps of this length visit each of `count` blocks once, and any few of them spread evenly, as
/// the golden ratio's multiples do. Each worker thus finds its share of a batch in its own blocks.
Index even_stride(Index count) {
  Index stride = count * 618 / 1000;
  while (std::gcd(stride, count) != 1) ++stride;
  return stride;
}

}  // namespace

// A Feistel network over the next power of two, applied until the result is in range.
Index permuted(Index number, Index count, RandomKey key) {
  constexpr int kRounds = 6;
  const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
  const auto mask = [](int width) { return (std::uint64_t{1} << width) - 1; };
  auto value = static_cast<std::uint64_t>(number);
  for (;;) {
    int low_bits = bits / 2;
    for (int round = 0; round < kRounds; ++round, low_bits = bits - low_bits) {
      const std::uint64_t low = value & mask(low_bits);
      const std::uint64_t noise = key.with(low * kRounds + round).bits();
      value = low << (bits - low_bits) | ((value >> low_bits ^ noise) & mask(bits - low_bits));
    }
    if (std::cmp_less(value, count)) return static_cast<Index>(value);
  }
}

BlockShuffle::BlockShuffle(Index examples, Index block_size, Index most_blocks, RandomKey key)
    : block_size_(block_size),
      full_blocks_(examples / block_size),
      rest_(examples % block_size),
      windows_(std::max<Index>(ceil_div(full_blocks_, most_blocks), 1)),
      window_of_rest_(static_cast<Index>(key.with("rest").below(windows_))),
      key_(key) {}

Index BlockShuffle::start_of(Index window) const {
  return blocks_before(window) * block_size_ + (window > window_of_rest_ ? rest_ : 0);
}

Index BlockShuffle::window_at(Index place) const {
  Index low = 0;
  for (Index high = windows_; high - low > 1;) {
    const Index middle = std::midpoint(low, high);
    (start_of(middle) <= place ? low : high) = middle;
  }
  return low;
}

std::vector<Index> BlockShuffle::blocks_of(Index window) const {
  const RandomKey key = key_.with("blocks");
  std::vector<Index> blocks;
  for (Index at = blocks_before(window); at < blocks_before(window + 1); ++at) {
    blocks.push_back(permuted(at, full_blocks_, key));
  }
  std::ranges::sort(blocks);
  if (window == window_of_rest_ && rest_ > 0) blocks.push_back(full_blocks_);
  return blocks;
}

std::vector<Index> BlockShuffle::examples(Index first, Index end) {
  std::vector<Index> found;
  found.reserve(end - first);
  while (first < end) {
    enter(window_at(first));
    const Index start = start_of(window_);
    for (const Index last = std::min(end, start_of(window_ + 1)); first < last; ++first) {
      found.push_back(example_at(first - start));
    }
  }
  return found;
}

void BlockShuffle::enter(Index window) {
  if (window == window_) return;
  window_ = window;
  blocks_ = blocks_of(window);
  stride_ = even_stride(std::ssize(blocks_));
  stride_without_rest_ = even_stride(std::ssize(blocks_) - 1);
}

Index BlockShuffle::example_at(Index place_in_window) const {
  Index place = place_in_window;
  Index count = std::ssize(blocks_);
  Index stride = stride_;
  Index round = 0;
  // The block that is not full is the last, and drops out when it is used up.
  if (blocks_.back() == full_blocks_ && place >= rest_ * count) {
    place -= rest_ * count--;
    stride = stride_without_rest_;
    round = rest_;
  }
  round += place / count;
  const auto start = static_cast<Index>(key_.with(window_).with(round).below(count));
  const Index block = blocks_[(start + place % count * stride) % count];
  const Index size = block == full_blocks_ ? rest_ : block_size_;
  return block * block_size_ + permuted(round, size, key_.with(~block));
}

}  // namespace troupe::data
