#include "core/data/batch/batch_order.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "core/base/numbers_from.h"
#include "core/data/batch/shuffle.h"

namespace troupe::data {
namespace {

// A stretch of an epoch takes a sweep to find, so a longer epoch has longer ones.
constexpr Index kShortestStretch = 1 << 17;
constexpr Index kMostStretches = 64;

Index micro_batch_count(Deal deal) {
  return deal.fixed_micro_batches > 0 ? deal.fixed_micro_batches
                                      : deal.workers * deal.micro_batches_each;
}

std::vector<Index> own_micro_batches(Deal deal) {
  std::vector<Index> mine;
  for (Index own = 0; own < deal.micro_batches_each; ++own) {
    const Index micro_batch = deal.fixed_micro_batches > 0
                                  ? deal.worker * deal.micro_batches_each + own
                                  : deal.worker + own * deal.workers;
    if (micro_batch < micro_batch_count(deal)) mine.push_back(micro_batch);
  }
  return mine;
}

Index cost_with_pairs(Index tokens, AttentionCost attention) {
  const auto pairs = static_cast<double>(tokens * std::min(tokens, attention.most_keys));
  return cost_of(tokens) + std::llround(pairs * attention.of_a_pair);
}

}  // namespace

std::vector<std::vector<Index>> cut_by_cost(const Dataset& dataset, std::span<const Index> examples,
                                            Index count, AttentionCost attention) {
  // The longest first, each to the lightest micro-batch.
  using Measured = std::pair<Index, Index>;  // Tokens, example.
  std::vector<Measured> by_length;
  for (const Index tokens : dataset.tokens_of(examples)) {
    by_length.emplace_back(tokens, examples[by_length.size()]);
  }
  std::ranges::stable_sort(by_length, std::greater(), &Measured::first);
  using Load = std::pair<Index, Index>;  // Cost, micro-batch.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (Index micro_batch = 0; micro_batch < count; ++micro_batch) loads.emplace(0, micro_batch);

  std::vector<std::vector<Index>> micro_batches(count);
  for (const auto& [length, example] : by_length) {
    const auto [cost, micro_batch] = loads.top();
    loads.pop();
    micro_batches[micro_batch].push_back(example);
    loads.emplace(cost + cost_with_pairs(length, attention), micro_batch);
  }
  return micro_batches;
}

std::vector<std::vector<Index>> cut_by_place(const Dataset& dataset, std::vector<Index> examples,
                                             Index count, AttentionCost attention) {
  if (count == 1) return {std::move(examples)};
  std::ranges::sort(examples);
  const std::vector<std::uint32_t> lengths = dataset.tokens_of(examples);
  Index total = 0;
  for (const Index length : lengths) total += cost_with_pairs(length, attention);

  std::vector<std::vector<Index>> micro_batches(count);
  Index open = 0;
  Index spent = 0;
  for (Index at = 0; at < std::ssize(examples); ++at) {
    const Index cost = cost_with_pairs(lengths[at], attention);
    const bool is_mostly_beyond = (2 * spent + cost) * count > 2 * total * (open + 1);
    const bool is_needed_later = std::ssize(examples) - at < count - open;
    if (!micro_batches[open].empty() && (is_mostly_beyond || is_needed_later)) ++open;
    micro_batches[open].push_back(examples[at]);
    spent += cost;
  }
  return micro_batches;
}

BatchOrder::BatchOrder(const Dataset& dataset, BatchOptions options, std::optional<RandomKey> seed)
    : dataset_(dataset), options_(options), seed_(options.shuffles ? seed : std::nullopt) {
  if (options_.window > 0) {
    options_.size =
        std::clamp<Index>(dataset.entries(0) / options_.shortest_stream, 1, options_.size);
    return;
  }
  if (seed_ && !options_.shuffles_as_released &&
      dataset.size() / dataset.block_size() > options_.shuffle_blocks) {
    blocks_ = shuffle_of(0);
  } else if (seed_ || goes_by_length()) {
    dataset.keep_blocks(options_.shuffle_blocks + 1);
  }
  for (Index window = 0; goes_by_length() && window < (blocks_ ? blocks_->windows() : 1);
       ++window) {
    batch_counts_.push_back(count_batches_in(window));
  }
}

Index BatchOrder::batch_count() const {
  if (options_.window > 0) {
    return ceil_div(ceil_div(dataset_.entries(0), options_.size), options_.window);
  }
  return goes_by_length() ? std::reduce(batch_counts_.begin(), batch_counts_.end())
                          : ceil_div(dataset_.size(), options_.size);
}

std::vector<Batch> BatchOrder::micro_batches(Index number, Deal deal,
                                             std::optional<RandomKey> noise) {
  const Index batch = number % batch_count();
  const Index count = micro_batch_count(deal);
  std::vector<std::vector<Index>> rows(count);
  if (options_.window > 0) {
    for (Index stream = 0; stream < options_.size; ++stream) rows[stream % count].push_back(stream);
  } else {
    rows = cut(number / batch_count(), batch, deal);
  }
  std::vector<Batch> mine;
  for (const Index micro_batch : own_micro_batches(deal)) {
    if (rows[micro_batch].empty()) break;
    mine.push_back(options_.window > 0
                       ? make_window(dataset_, {options_.size, options_.window, batch},
                                     rows[micro_batch], noise)
                       : make_batch(dataset_, rows[micro_batch], noise, options_.first_number));
  }
  return mine;
}

std::vector<std::vector<Index>> BatchOrder::cut(Index epoch, Index batch, Deal deal) {
  const Index count = micro_batch_count(deal);
  const std::vector<Index> examples = examples_of(epoch, batch, deal);
  if (!blocks_) return cut_by_cost(dataset_, examples, count, options_.attention);
  // Each window's part is cut alone, or a batch that spans two would read other workers' blocks.
  std::vector<std::vector<Index>> rows(count);
  const Index first = batch * options_.size;
  for (Index begin = 0, end = 0; begin < std::ssize(examples); begin = end) {
    end = std::ssize(examples);
    if (!goes_by_length()) {
      end = std::min(end, blocks_->start_of(blocks_->window_at(first + begin) + 1) - first);
    }
    const auto parts = cut_by_place(dataset_, {examples.begin() + begin, examples.begin() + end},
                                    count, options_.attention);
    for (Index at = 0; at < count; ++at) std::ranges::copy(parts[at], std::back_inserter(rows[at]));
  }
  return rows;
}

RandomKey BatchOrder::key_of(Index epoch) const {
  return seed_.value_or(RandomKey()).with("batch order").with(epoch);
}

BlockShuffle BatchOrder::shuffle_of(Index epoch) const {
  return {dataset_.size(), dataset_.block_size(), options_.shuffle_blocks, key_of(epoch)};
}

std::vector<Index> BatchOrder::examples_of(Index epoch, Index batch, Deal deal) {
  if (goes_by_length()) return by_length(epoch, batch, deal);
  const Index first = batch * options_.size;
  const Index end = std::min(first + options_.size, dataset_.size());
  if (!seed_) return numbers_from(first, end);
  return blocks_ ? from_block_shuffle(epoch, first, end, deal)
                 : from_whole_shuffle(epoch, first, end);
}

std::vector<Index> BatchOrder::from_whole_shuffle(Index epoch, Index first, Index end) {
  if (std::exchange(epoch_, epoch) != epoch || first < stretch_start_ ||
      end > stretch_start_ + std::ssize(examples_)) {
    const Index all = dataset_.size();
    const Index length =
        ceil_div(std::max(kShortestStretch, all / kMostStretches), options_.size) * options_.size;
    stretch_start_ = first - first % length;
    examples_ = shuffled_stretch(all, key_of(epoch), stretch_start_,
                                 std::min(stretch_start_ + length, all));
  }
  return {examples_.begin() + (first - stretch_start_), examples_.begin() + (end - stretch_start_)};
}

std::vector<Index> BatchOrder::from_block_shuffle(Index epoch, Index first, Index end, Deal deal) {
  if (std::exchange(epoch_, epoch) != epoch || !blocks_) {
    blocks_ = shuffle_of(epoch);
    window_ = -1;
  }
  BlockShuffle& blocks = *blocks_;
  if (const Index window = blocks.window_at(first); std::exchange(window_, window) != window) {
    turn_to(window, window + 1 < blocks.windows() ? std::optional(window + 1) : std::nullopt, deal);
  }
  return blocks.examples(first, end);
}

std::vector<Index> BatchOrder::by_length(Index epoch, Index batch, Deal deal) {
  const Index windows = std::ssize(batch_counts_);
  const RandomKey key = key_of(epoch).with("windows");
  Index turn = 0;
  Index window = permuted(turn, windows, key);
  for (; batch >= batch_counts_[window]; window = permuted(++turn, windows, key)) {
    batch -= batch_counts_[window];
  }
  if (!batches_ || std::pair(epoch, window) != std::pair(epoch_, window_)) {
    const bool is_last = turn + 1 == windows;
    turn_to(window, is_last ? std::nullopt : std::optional(permuted(turn + 1, windows, key)), deal);
    examples_ = examples_in(window);
    const LengthBatches::Keys keys{key_of(0, window), key_of(epoch, window)};
    batches_.emplace(dataset_.tokens_of(examples_), options_,
                     seed_ ? std::optional(keys) : std::nullopt);
    epoch_ = epoch;
    window_ = window;
  }
  std::vector<Index> examples;
  for (const Index at : (*batches_)[batch]) examples.push_back(examples_[at]);
  return examples;
}

std::vector<Index> BatchOrder::examples_in(Index window) const {
  if (!blocks_) return numbers_from(0, dataset_.size());
  const Index each = dataset_.block_size();
  std::vector<Index> examples;
  for (const Index block : blocks_->blocks_of(window)) {
    std::ranges::copy(numbers_from(block * each, std::min((block + 1) * each, dataset_.size())),
                      std::back_inserter(examples));
  }
  return examples;
}

RandomKey BatchOrder::key_of(Index epoch, Index window) const {
  return blocks_ ? key_of(epoch).with("window").with(window) : key_of(epoch);
}

Index BatchOrder::count_batches_in(Index window) const {
  if (options_.tokens == 0) {
    const Index examples =
        blocks_ ? blocks_->start_of(window + 1) - blocks_->start_of(window) : dataset_.size();
    return ceil_div(examples, options_.size);
  }
  return LengthBatches::count(dataset_.tokens_of(examples_in(window)), options_,
                              seed_ ? std::optional(key_of(0, window)) : std::nullopt);
}

void BatchOrder::turn_to(Index window, std::optional<Index> next, Deal deal) const {
  if (!blocks_) return;
  dataset_.keep_blocks(options_.shuffle_blocks + 1, blocks_->blocks_of(window));
  const Index count = micro_batch_count(deal);
  for (const std::optional<Index> coming : {std::optional(window), next}) {
    if (!coming) break;
    const std::vector<Index> blocks = blocks_->blocks_of(*coming);
    if (count > 1 || goes_by_length()) {
      for (const Index block : blocks) dataset_.read_tokens_ahead(block);
    }
    const auto start_of = [&](Index micro_batch) {
      return std::ssize(blocks) * micro_batch / count;
    };
    for (const Index own : own_micro_batches(deal)) {
      for (Index at = start_of(own); at < start_of(own + 1); ++at) dataset_.read_ahead(blocks[at]);
    }
  }
}

}  // namespace troupe::data
