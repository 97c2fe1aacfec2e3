// A radix sort from the lowest digit up. A warp takes a tile of the keys in order, so it is stable
// and needs no atomics.

#include <bit>
#include <utility>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sort.cuh"

namespace troupe::cuda {
namespace {

using Word = std::uint32_t;

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
constexpr int kWarps = kBlock / kWarp;
constexpr Index kTile = 512;

struct Pass {
  const Index* unsorted;  ///< Read in the first pass, in place of `from`.
  Index bound;
  SortedKeys from;
  Word* keys;
  Word* origins;
  int shift;
  Index tiles;
  Word* counts;  ///< [digits, tiles]: the keys in each tile, and then in the tiles before it.
  Word* totals;  ///< [digits]

  [[nodiscard]] TROUPE_MATH Word key_at(Index at) const {
    if (shift > 0) return from.keys[at];
    return unsorted[at] < 0 || unsorted[at] > bound ? bound : unsorted[at];
  }
};

/// The sum over this lane and the lower ones.
TROUPE_MATH Word warp_prefix_sum(Word value) {
#pragma unroll
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const Word lower = __shfl_up_sync(kAllLanes, value, distance);
    if (threadIdx.x >= distance) value += lower;
  }
  return value;
}

/// Gives each key of the warp's tile the next place of its digit, and calls visit(at, key, place).
template <class Visit>
TROUPE_MATH void deal_places(const Pass& pass, Word* next_place, const Visit& visit) {
  const Index end = std::min((own_row() + 1) * kTile, pass.from.count);
  __syncwarp();
  for (Index first = own_row() * kTile; first < end; first += kWarp) {
    const Index at = first + threadIdx.x;
    const Word key = at < end ? pass.key_at(at) : 0;
    const Word digit = at < end ? (key >> pass.shift) % kDigits : kDigits;
    const unsigned alike = __match_any_sync(kAllLanes, digit);
    const int before = __popc(alike & ((1U << threadIdx.x) - 1));
    if (at < end) visit(at, key, next_place[digit] + before);
    __syncwarp();
    if (at < end && before == 0) next_place[digit] += __popc(alike);
    __syncwarp();
  }
}

__global__ void count_digits_kernel(Pass pass) {
  __shared__ Word of_warps[kWarps][kDigits];  // NOLINT(modernize-avoid-c-arrays)
  if (own_row() >= pass.tiles) return;
  Word* counts = of_warps[threadIdx.y];
  for (unsigned digit = threadIdx.x; digit < kDigits; digit += kWarp) counts[digit] = 0;
  deal_places(pass, counts, [](Index /*at*/, Word /*key*/, Word /*place*/) {});
  for (unsigned digit = threadIdx.x; digit < kDigits; digit += kWarp) {
    pass.counts[digit * pass.tiles + own_row()] = counts[digit];
  }
}

/// A warp for each digit.
__global__ void sum_counts_kernel(Pass pass) {
  Word* counts = pass.counts + own_row() * pass.tiles;
  Word total = 0;
  for (Index first = 0; first < pass.tiles; first += kWarp) {
    const Index tile = first + threadIdx.x;
    const Word count = tile < pass.tiles ? counts[tile] : 0;
    const Word through = total + warp_prefix_sum(count);
    if (tile < pass.tiles) counts[tile] = through - count;
    total = __shfl_sync(kAllLanes, through, kWarp - 1);
  }
  if (threadIdx.x == 0) pass.totals[own_row()] = total;
}

__global__ void move_keys_kernel(Pass pass) {
  __shared__ Word of_warps[kWarps][kDigits];  // NOLINT(modernize-avoid-c-arrays)
  if (own_row() >= pass.tiles) return;
  Word* places = of_warps[threadIdx.y];
  Word total = 0;
  for (unsigned digit = threadIdx.x; digit < kDigits; digit += kWarp) {
    const Word through = total + warp_prefix_sum(pass.totals[digit]);
    places[digit] = through - pass.totals[digit] + pass.counts[digit * pass.tiles + own_row()];
    total = __shfl_sync(kAllLanes, through, kWarp - 1);
  }
  deal_places(pass, places, [&](Index at, Word key, Word place) {
    pass.keys[place] = key;
    pass.origins[place] = pass.shift == 0 ? at : pass.from.origins[at];
  });
}

}  // namespace

SortedKeys sort_keys(CudaStream& stream, Scratch& scratch, const Index* keys, Index count,
                     Index bound) {
  if (std::cmp_greater(std::max(count, bound), std::numeric_limits<Word>::max())) {
    throw Error("a GPU cannot sort {} ids of {} rows: both must be below 2^32", count, bound);
  }
  if (count == 0) return {};
  const Index tiles = ceil_div(count, kTile);
  Pass pass{.unsorted = keys, .bound = bound, .from = {.count = count}, .tiles = tiles};
  pass.counts = scratch.take<Word>(kDigits * (tiles + 1));
  pass.totals = pass.counts + kDigits * tiles;
  Word* to = scratch.take<Word>(2 * count);
  Word* spare = scratch.take<Word>(2 * count);
  const auto bits = static_cast<int>(std::bit_width(static_cast<Word>(bound) | 1U));
  for (; pass.shift < bits; pass.shift += kDigitBits) {
    pass.keys = to;
    pass.origins = to + count;
    launch(stream, count_digits_kernel, team_grid(tiles, kWarp), pass);
    launch(stream, sum_counts_kernel, team_grid(kDigits, kWarp), pass);
    launch(stream, move_keys_kernel, team_grid(tiles, kWarp), pass);
    pass.from = {pass.keys, pass.origins, count};
    std::swap(to, spare);
  }
  return pass.from;
}

}  // namespace troupe::cuda
