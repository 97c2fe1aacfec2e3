#include "core/data/batch/batch_order.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "core/base/activity.h"
#include "core/data/batch/shuffle.h"

namespace troupe::data {
namespace {

// Sorting a group of batches, not the epoch, gives an example other neighbours in each epoch.
constexpr Index kBatchesSortedTogether = 50;

// A stretch of an epoch takes a sweep to find, so a longer epoch has longer ones.
constexpr Index kShortestStretch = 1 << 17;
constexpr Index kMostStretches = 64;

/// An empty example still costs something.
Index cost_of(Index tokens) { return std::max<Index>(tokens, 1); }

}  // namespace

std::vector<std::vector<Index>> cut_by_tokens(const Dataset& dataset,
                                              std::span<const Index> examples, Index count) {
  // The longest first, each to the lightest micro-batch.
  using Measured = std::pair<Index, Index>;  // Tokens, example.
  std::vector<Measured> by_length;
  for (const Index example : examples) by_length.emplace_back(dataset.tokens(example), example);
  std::ranges::stable_sort(by_length, std::greater(), &Measured::first);
  using Load = std::pair<Index, Index>;  // Tokens, micro-batch.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (Index micro_batch = 0; micro_batch < count; ++micro_batch) loads.emplace(0, micro_batch);

  std::vector<std::vector<Index>> micro_batches(count);
  for (const auto& [length, example] : by_length) {
    const auto [tokens, micro_batch] = loads.top();
    loads.pop();
    micro_batches[micro_batch].push_back(example);
    loads.emplace(tokens + cost_of(length), micro_batch);
  }
  return micro_batches;
}

BatchOrder::BatchOrder(const Dataset& dataset, BatchOptions options, std::optional<RandomKey> seed)
    : dataset_(dataset), options_(options), seed_(seed) {
  if (options_.window > 0) {
    options_.size = std::clamp<Index>(std::ssize(dataset.field(0).ids) / options_.shortest_stream,
                                      1, options_.size);
  } else if (goes_by_length()) {
    lengths_ = dataset.tokens_of_each();
    arrange(0);
  }
}

Index BatchOrder::batch_count() const {
  if (options_.window == 0) {
    return goes_by_length() ? std::ssize(batches_) : ceil_div(dataset_.size(), options_.size);
  }
  return ceil_div(ceil_div(std::ssize(dataset_.field(0).ids), options_.size), options_.window);
}

std::vector<Batch> BatchOrder::micro_batches(Index number, Deal deal,
                                             std::optional<RandomKey> noise) {
  const Index batch = number % batch_count();
  const bool is_fixed = deal.fixed_micro_batches > 0;
  const Index count = is_fixed ? deal.fixed_micro_batches : deal.workers * deal.micro_batches_each;
  std::vector<std::vector<Index>> rows(count);
  if (options_.window > 0) {
    for (Index stream = 0; stream < options_.size; ++stream) rows[stream % count].push_back(stream);
  } else {
    rows = cut_by_tokens(dataset_, examples_of(number / batch_count(), batch), count);
  }
  std::vector<Batch> mine;
  for (Index own = 0; own < deal.micro_batches_each; ++own) {
    const Index micro_batch =
        is_fixed ? deal.worker * deal.micro_batches_each + own : deal.worker + own * deal.workers;
    if (micro_batch >= count || rows[micro_batch].empty()) break;
    mine.push_back(options_.window > 0
                       ? make_window(dataset_, {options_.size, options_.window, batch},
                                     rows[micro_batch], noise)
                       : make_batch(dataset_, rows[micro_batch], noise));
  }
  return mine;
}

RandomKey BatchOrder::key_of(Index epoch) const {
  return seed_.value_or(RandomKey()).with("batch order").with(epoch);
}

std::span<const Index> BatchOrder::examples_of(Index epoch, Index batch) {
  if (goes_by_length()) {
    arrange(epoch);
    return batches_.at(batch);
  }
  const Index all = dataset_.size();
  const Index first = batch * options_.size;
  const Index end = std::min(first + options_.size, all);
  if (!seed_) {
    order_.resize(end - first);
    std::iota(order_.begin(), order_.end(), first);
    return order_;
  }
  if (std::exchange(epoch_, epoch) != epoch || first < stretch_start_ ||
      end > stretch_start_ + std::ssize(order_)) {
    const Index length =
        ceil_div(std::max(kShortestStretch, all / kMostStretches), options_.size) * options_.size;
    stretch_start_ = first - first % length;
    order_ = shuffled_stretch(all, key_of(epoch), stretch_start_,
                              std::min(stretch_start_ + length, all));
  }
  return std::span(order_).subspan(first - stretch_start_, end - first);
}

void BatchOrder::arrange(Index epoch) {
  if (std::exchange(epoch_, epoch) == epoch) return;
  const RandomKey key = key_of(epoch);
  if (places_.empty()) cut_anew(key);
  if (options_.tokens > 0 && seed_) refill(key);
}

// Cut anew, each epoch would have another number of batches, and the schedule could not know its
// end. So the batches keep their shapes, and each place gets a random example of its length.
void BatchOrder::refill(RandomKey key) {
  const auto length_of = [&](Index example) {
    note_progress();
    return lengths_[example];
  };
  std::vector<Index> examples(order_.size());
  std::iota(examples.begin(), examples.end(), 0);
  if (places_.empty()) {
    first_batches_ = batches_;
    places_ = examples;
    std::ranges::stable_sort(places_, {}, [&](Index place) { return length_of(order_[place]); });
  }
  shuffle(examples, key.with("examples"));
  std::ranges::stable_sort(examples, {}, length_of);
  for (std::size_t at = 0; at < places_.size(); ++at) order_[places_[at]] = examples[at];
  batches_ = first_batches_;
  shuffle(batches_, key.with("shapes"));
}

void BatchOrder::cut_anew(RandomKey key) {
  order_.resize(dataset_.size());
  std::iota(order_.begin(), order_.end(), 0);
  if (seed_) shuffle(order_, key);
  if (options_.sort_by_length) {
    for (const std::span<Index> group : cut(order_, kBatchesSortedTogether)) {
      note_progress();
      std::ranges::stable_sort(group, {}, [&](Index example) { return lengths_[example]; });
    }
  }
  batches_ = cut(order_, 1);
  if (seed_ && options_.sort_by_length) shuffle(batches_, key.with("batches"));
}

std::vector<std::span<Index>> BatchOrder::cut(std::span<Index> examples,
                                              Index batches_in_each) const {
  const Index budget = (options_.tokens > 0 ? options_.tokens : options_.size) * batches_in_each;
  const auto cost = [&](Index example) {
    return options_.tokens > 0 ? cost_of(lengths_[example]) : 1;
  };
  std::vector<std::span<Index>> parts;
  while (!examples.empty()) {
    std::size_t count = 1;
    for (Index spent = cost(examples[0]); count < examples.size(); ++count) {
      spent += cost(examples[count]);
      if (spent > budget) break;
    }
    parts.push_back(examples.first(count));
    examples = examples.subspan(count);
  }
  return parts;
}

}  // namespace troupe::data
