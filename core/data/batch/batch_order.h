#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/data/batch/batch.h"

namespace troupe::data {

struct BatchOptions {
  Index size = 1;  ///< Examples, or with a window, streams.
  Index tokens =
      0;  ///< If not 0, a batch is as many examples as fit in this many tokens, and at least one.
  Index window =
      0;  ///< If not 0, the data is one running text, and a batch this many tokens of each stream.
  Index shortest_stream = 1;  ///< A text has fewer streams rather than shorter ones.
  bool sort_by_length = false;
};

/// How a global batch is dealt out.
struct Deal {
  int worker = 0;
  int workers = 1;
  Index micro_batches_each = 1;
  /// If not 0, the batch has this many micro-batches whatever the workers, and each takes a run of
  /// them.
  Index fixed_micro_batches = 0;
};

/// Cuts examples into `count` micro-batches with about equal numbers of tokens. Micro-batches may
/// be empty.
std::vector<std::vector<Index>> cut_by_tokens(const Dataset& dataset,
                                              std::span<const Index> examples, Index count);

/// The global batches of each epoch: a function of the seed alone. Every epoch has each example
/// once. Batches count from 0, and on through the epochs.
class BatchOrder {
 public:
  /// Without a seed, the examples stay in their order.
  BatchOrder(const Dataset& dataset, BatchOptions options,
             std::optional<RandomKey> seed = std::nullopt);

  BatchOrder(BatchOrder&&) = delete;

  /// It is the same in every epoch.
  [[nodiscard]] Index batch_count() const;

  /// A worker's micro-batches of a batch, without the last ones if they are empty. A stream is in
  /// the same micro-batch in every batch. See make_batch for `noise`.
  std::vector<Batch> micro_batches(Index number, Deal deal,
                                   std::optional<RandomKey> noise = std::nullopt);

 private:
  /// Then the whole epoch is arranged at once. Otherwise only a stretch of it is held.
  [[nodiscard]] bool goes_by_length() const {
    return options_.tokens > 0 || options_.sort_by_length;
  }
  [[nodiscard]] RandomKey key_of(Index epoch) const;
  std::span<const Index> examples_of(Index epoch, Index batch);
  void arrange(Index epoch);
  void cut_anew(RandomKey key);
  void refill(RandomKey key);
  [[nodiscard]] std::vector<std::span<Index>> cut(std::span<Index> examples,
                                                  Index batches_in_each) const;

  const Dataset& dataset_;
  BatchOptions options_;
  std::optional<RandomKey> seed_;
  Index epoch_ = -1;
  std::vector<Index> order_;
  Index stretch_start_ = 0;  ///< Where in the epoch `order_` begins.
  std::vector<std::uint32_t> lengths_;
  std::vector<std::span<Index>> batches_;
  /// Under a token budget: the first epoch's batches, and the places in `order_` by their length.
  std::vector<std::span<Index>> first_batches_;
  std::vector<Index> places_;
};

}  // namespace troupe::data
