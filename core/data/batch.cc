#include "core/data/batch.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <queue>

namespace troupe::data {
namespace {

// Sorting a window of batches, not the epoch, gives an example other neighbours in each epoch.
constexpr Index kBatchesSortedTogether = 50;

void drop_tokens(const Field& field, const Vocabulary& vocabulary, RandomKey noise,
                 FieldBatch& batch) {
  const RandomKey key = noise.with("token dropout").with(field.name);
  const std::span<const RandomKey> row_keys = batch.layout->row_keys();
  for (std::size_t row = 0; row < batch.ids.size(); ++row) {
    Index& id = batch.ids[row];
    double kept = 1 - field.dropout;
    if (field.rare_dropout > 0 && id < vocabulary.size()) {
      const auto count = static_cast<double>(vocabulary.count(id));
      kept *= count / (count + field.rare_dropout);
    }
    if (key.with(row_keys[row].bits()).uniform() >= kept) id = kUnknownId;
  }
}

}  // namespace

Batch make_batch(const Dataset& dataset, std::span<const Index> examples,
                 std::optional<RandomKey> noise) {
  const Encoding& encoding = dataset.encoding();
  Batch batch{.examples = Layout::examples({examples.begin(), examples.end()})};
  std::map<std::string, LayoutPtr> layouts;
  for (int index = 0; index < std::ssize(encoding.fields); ++index) {
    const Field& field = encoding.fields[index];
    const std::vector<std::string> levels = field.levels();
    Ragged chosen(levels.size());
    for (const Index example : examples) chosen.append_example(dataset.field(index), example);

    FieldBatch& result =
        batch.fields.emplace_back(FieldBatch{batch.examples, std::move(chosen.ids)});
    for (std::size_t level = 0; level < levels.size(); ++level) {
      LayoutPtr& shared = layouts[levels[level]];
      if (!shared) shared = Layout::nested(result.layout, std::move(chosen.offsets[level]));
      result.layout = shared;
    }
    if (noise && (field.dropout > 0 || field.rare_dropout > 0)) {
      drop_tokens(field, encoding.vocabulary(index), *noise, result);
    }
  }
  return batch;
}

std::vector<std::vector<Index>> cut_by_tokens(const Dataset& dataset,
                                              std::span<const Index> examples, Index count) {
  // The longest first, each to the lightest piece.
  std::vector<Index> by_length(examples.begin(), examples.end());
  std::ranges::stable_sort(by_length, std::greater(),
                           [&](Index example) { return dataset.tokens(example); });
  using Load = std::pair<Index, Index>;  // Tokens, piece.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (Index piece = 0; piece < count; ++piece) loads.emplace(0, piece);

  std::vector<std::vector<Index>> pieces(count);
  for (const Index example : by_length) {
    const auto [tokens, piece] = loads.top();
    loads.pop();
    pieces[piece].push_back(example);
    loads.emplace(tokens + std::max<Index>(dataset.tokens(example), 1), piece);
  }
  return pieces;
}

BatchOrder::BatchOrder(const Dataset& dataset, BatchOptions options, RandomKey seed)
    : dataset_(dataset), options_(options), seed_(seed.with("batch order")) {}

std::span<const Index> BatchOrder::examples(Index step) {
  const Index epoch = (step - 1) / steps_per_epoch();
  if (epoch != epoch_) arrange(epoch);
  return batches_[(step - 1) % steps_per_epoch()];
}

void BatchOrder::arrange(Index epoch) {
  epoch_ = epoch;
  order_.resize(dataset_.size());
  std::iota(order_.begin(), order_.end(), 0);
  shuffle(order_, seed_.with(epoch));

  const auto cut = [&](Index size) {
    std::vector<std::span<Index>> parts;
    for (Index first = 0; first < dataset_.size(); first += size) {
      parts.push_back(std::span(order_).subspan(first, std::min(size, dataset_.size() - first)));
    }
    return parts;
  };
  const std::vector<std::span<Index>> batches = cut(options_.size);
  batches_.assign(batches.begin(), batches.end());
  if (!options_.sort_by_length) return;

  for (const std::span<Index> window : cut(options_.size * kBatchesSortedTogether)) {
    std::ranges::stable_sort(window, {}, [&](Index example) { return dataset_.tokens(example); });
  }
  shuffle(batches_, seed_.with(epoch).with("batches"));
}

}  // namespace troupe::data
