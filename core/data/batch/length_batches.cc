#include "core/data/batch/length_batches.h"

#include <algorithm>

#include "core/base/activity.h"
#include "core/base/numbers_from.h"
#include "core/data/batch/batch_order.h"

namespace troupe::data {
namespace {

// Sorting a group of batches, not the epoch, gives an example other neighbours in each epoch.
constexpr Index kBatchesSortedTogether = 50;

}  // namespace

LengthBatches::LengthBatches(std::vector<std::uint32_t> lengths, const BatchOptions& options)
    : options_(options),
      lengths_(std::move(lengths)),
      order_(numbers_from(0, std::ssize(lengths_))) {}

LengthBatches::LengthBatches(std::vector<std::uint32_t> lengths, const BatchOptions& options,
                             std::optional<Keys> keys)
    : LengthBatches(std::move(lengths), options) {
  if (!keys) {
    cut_anew(std::nullopt);
  } else if (options.tokens == 0) {
    cut_anew(keys->now);
  } else {
    cut_anew(keys->first);
    refill(keys->now);
  }
}

Index LengthBatches::count(std::vector<std::uint32_t> lengths, const BatchOptions& options,
                           std::optional<RandomKey> first_key) {
  LengthBatches batches(std::move(lengths), options);
  batches.cut_anew(first_key);
  return batches.size();
}

// Cut anew, each epoch would have another number of batches, and the schedule could not know its
// end. So the batches keep their shapes, and each place gets a random example of its length.
void LengthBatches::refill(RandomKey key) {
  const auto length_of = [&](Index example) {
    note_progress();
    return lengths_[example];
  };
  std::vector<Index> examples = numbers_from(0, std::ssize(order_));
  std::vector<Index> places = examples;
  std::ranges::stable_sort(places, {}, [&](Index place) { return length_of(order_[place]); });
  shuffle(examples, key.with("examples"));
  std::ranges::stable_sort(examples, {}, length_of);
  for (std::size_t at = 0; at < places.size(); ++at) order_[places[at]] = examples[at];
  shuffle(batches_, key.with("shapes"));
}

void LengthBatches::cut_anew(std::optional<RandomKey> key) {
  if (key) shuffle(order_, *key);
  if (options_.sort_by_length) {
    for (const std::span<Index> group : cut(kBatchesSortedTogether)) {
      note_progress();
      std::ranges::stable_sort(group, {}, [&](Index example) { return lengths_[example]; });
    }
  }
  batches_ = cut(1);
  if (key && options_.sort_by_length) shuffle(batches_, key->with("batches"));
}

std::vector<std::span<Index>> LengthBatches::cut(Index batches_in_each) {
  const Index budget = (options_.tokens > 0 ? options_.tokens : options_.size) * batches_in_each;
  const auto cost = [&](Index example) {
    return options_.tokens > 0 ? cost_of(lengths_[example]) : 1;
  };
  std::vector<std::span<Index>> parts;
  for (std::span<Index> examples = order_; !examples.empty();) {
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
