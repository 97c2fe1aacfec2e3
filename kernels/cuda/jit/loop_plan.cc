#include "kernels/cuda/jit/loop_plan.h"

#include <algorithm>
#include <tuple>

#include "kernels/expr/expression.h"

namespace troupe::cuda {
namespace {

using Product = LoopBody::Product;
using Map = LoopBody::Map;

constexpr Index kLanesOfWarp = 32;
constexpr Index kMostThreads = 512;
constexpr Index kRegistersOfBlock = 65536;
constexpr Index kMostRegisters = 255;
/// For addresses, counters and the element-wise work.
constexpr Index kOtherRegisters = 44;
constexpr Index kMostCols = 8;
/// Below this many weights for a thread, more threads would only add shuffles.
constexpr Index kFewWeights = 16;
/// Element-wise work is unrolled, so a thread's share is bounded.
constexpr Index kMostElements = 16;

template <class Kind, class Visit>
void for_each(const LoopBody& body, const Visit& visit) {
  for (const auto& work : body.work) {
    if (const Kind* one = std::get_if<Kind>(&work)) visit(*one);
  }
}

Index threads_of(const LoopPlan::Product& tile, Index cols) {
  return round_up(ceil_div(cols, tile.cols) * tile.split, kLanesOfWarp);
}

/// The one with the fewest weights, and reads of x, for a thread. Four columns suit its loads.
std::optional<LoopPlan::Product> best_tile(Index depth, Index cols, Index most_threads) {
  const auto cost = [&](const LoopPlan::Product& tile) {
    return std::tuple(std::max(4 * tile.quads * tile.cols, kFewWeights) + 2 * tile.quads,
                      std::abs(tile.cols - 4), threads_of(tile, cols));
  };
  std::optional<LoopPlan::Product> best;
  for (Index split = 1; split <= kLanesOfWarp; split *= 2) {
    for (Index own = 1; own <= kMostCols; ++own) {
      const LoopPlan::Product tile{own, split, ceil_div(depth, 4 * split)};
      if (threads_of(tile, cols) <= most_threads && (!best || cost(tile) < cost(*best))) {
        best = tile;
      }
    }
  }
  return best;
}

/// Gives a place to each value that the loop makes and reads.
void place_values(const LoopBody& body, LoopPlan& plan) {
  plan.places.assign(body.values.size(), {});
  const auto read = [&](int value, Index least = 0) {
    Index& stride = plan.places[value].stride;
    if (body.values[value].is_given) return;
    stride = std::max({stride, least, round_up(body.values[value].width, 4)});
  };
  for (const LoopBody::State& state : body.states) {
    read(state.value);
    read(state.next.value);
  }
  for_each<Map>(body, [&](const Map& map) {
    for (const LoopBody::Columns& input : map.in) read(input.value);
  });
  for_each<LoopBody::Mean>(body, [&](const LoopBody::Mean& mean) {
    read(mean.in.value);
    read(mean.out);
  });
  auto tile = plan.products.begin();
  for_each<Product>(body, [&](const Product& product) {
    read(product.x, 4 * tile->quads * tile->split);
    ++tile;
    if (product.addend) read(product.addend->value);
    read(product.out);
    plan.places[product.out].alternates = plan.blocks > 1;
  });
  plan.value_elements = 0;
  for (LoopPlan::Place& place : plan.places) {
    place.offset = plan.value_elements;
    plan.value_elements += plan.rows * place.stride * (place.alternates ? 2 : 1);
  }
}

/// The elements that a thread has in registers besides the weights: the next step's given values,
/// and the sums and left operands of a product.
Index busy_elements(const LoopBody& body, const LoopPlan& plan) {
  Index ahead = 0;
  for_each<Map>(body, [&](const Map& map) {
    const auto is_given = [&](const auto& input) { return body.values[input.value].is_given; };
    ahead +=
        ceil_div(plan.rows * map.width, plan.threads) * std::ranges::count_if(map.in, is_given);
  });
  Index working = 0;
  for (const LoopPlan::Product& tile : plan.products) {
    const Index sums = plan.rows * tile.cols;
    ahead += sums / std::min(sums & -sums, tile.split);
    working = std::max(working, sums + 4 * plan.rows);
  }
  return ahead + working;
}

bool holds_all_in_registers(const LoopPlan& plan) {
  return std::ranges::all_of(plan.products,
                             [](const auto& tile) { return tile.held == tile.quads; });
}

std::optional<LoopPlan> in_cluster(Index blocks, Index most_threads, const LoopBody& body,
                                   const GpuLimits& limits) {
  LoopPlan plan{.blocks = blocks, .threads = kLanesOfWarp};
  bool fits = true;
  for_each<Product>(body, [&](const Product& product) {
    const Index cols = ceil_div(body.values[product.out].width, blocks);
    const auto tile = best_tile(body.values[product.x].width, cols, most_threads);
    fits = fits && tile;
    if (!tile) return;
    plan.products.push_back(*tile);
    plan.threads = std::max(plan.threads, threads_of(*tile, cols));
  });
  for_each<Map>(body, [&](const Map& map) {
    plan.threads = std::clamp(round_up(map.width, kLanesOfWarp), plan.threads, most_threads);
  });
  return fits ? with_rows(std::move(plan), 1, body, limits) : std::nullopt;
}

}  // namespace

std::optional<LoopPlan> plan_loop(const LoopBody& body, const GpuLimits& limits) {
  std::optional<LoopPlan> plan;
  for (Index blocks = 1; blocks <= limits.blocks_in_cluster; blocks *= 2) {
    plan = in_cluster(blocks, kMostThreads, body, limits);
    if (plan && holds_all_in_registers(*plan)) break;
  }
  // Half the threads have twice the registers each, and so spend a smaller share on other things.
  return plan ? plan : in_cluster(limits.blocks_in_cluster, kMostThreads / 2, body, limits);
}

std::optional<LoopPlan> with_rows(LoopPlan plan, Index rows, const LoopBody& body,
                                  const GpuLimits& limits) {
  plan.rows = rows;
  place_values(body, plan);
  // A scheduler has a quarter of the registers, and gives them to its warps in eights.
  const Index registers = std::min(
      kRegistersOfBlock / round_up(plan.threads, 4 * kLanesOfWarp) / 8 * 8, kMostRegisters);
  Index spare = (registers - kOtherRegisters) * 4 / size_of(body.dtype) - busy_elements(body, plan);
  Index widest = 0;
  for_each<Map>(body, [&](const Map& map) { widest = std::max(widest, map.width); });
  if (spare < 0 || rows * widest > kMostElements * plan.threads) return std::nullopt;

  Index weights = 0;
  for (const LoopPlan::Product& tile : plan.products) weights += 4 * tile.quads * tile.cols;
  // Those that come from shared memory pass through registers too, the more of them at once the
  // more room the compiler sees.
  if (weights > spare) spare = std::max<Index>(spare - (registers > 128 ? 48 : 12), 0);
  Index elements = plan.value_elements;
  for (LoopPlan::Product& tile : plan.products) {
    tile.held = std::min(tile.quads, spare / (4 * tile.cols));
    spare -= 4 * tile.held * tile.cols;
    tile.offset = elements;
    elements += 4 * (tile.quads - tile.held) * tile.cols * plan.threads;
  }
  plan.shared_bytes = elements * size_of(body.dtype);
  return plan.shared_bytes <= limits.shared_bytes ? std::optional(std::move(plan)) : std::nullopt;
}

}  // namespace troupe::cuda
