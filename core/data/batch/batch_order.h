#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/data/batch/batch.h"
#include "core/data/batch/block_shuffle.h"
#include "core/data/batch/length_batches.h"

namespace troupe::data {

/// An example of n tokens costs n + n * min(n, `most_keys`) * `of_a_pair`.
struct AttentionCost {
  double of_a_pair = 0;
  Index most_keys = 0;
};

struct BatchOptions {
  Index size = 1;  ///< Examples, or with a window, streams.
  /// If not 0, a batch is as many examples as fit in this many tokens, and at least one.
  Index tokens = 0;
  /// If not 0, the data is one running text, and a batch this many tokens of each stream.
  Index window = 0;
  Index shortest_stream = 1;  ///< A text has fewer streams rather than shorter ones.
  bool sort_by_length = false;
  bool shuffles = true;
  /// So many blocks stay in memory. Data that has more is shuffled as BlockShuffle says.
  Index shuffle_blocks = 512;
  /// It is shuffled as a whole instead, which takes the reading of a block for each example.
  bool shuffles_as_released = false;
  AttentionCost attention;
  Index first_number = 0;  ///< See make_batch.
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

/// Cuts examples into `count` micro-batches of about equal cost. The last ones may be empty.
std::vector<std::vector<Index>> cut_by_cost(const Dataset& dataset, std::span<const Index> examples,
                                            Index count, AttentionCost attention = {});
/// Likewise, but each is a run of the examples in the data's order. The balance is good only to an
/// example, but a micro-batch keeps to the same blocks from batch to batch.
std::vector<std::vector<Index>> cut_by_place(const Dataset& dataset, std::vector<Index> examples,
                                             Index count, AttentionCost attention = {});

/// The global batches of each epoch: a function of the seed alone. Every epoch has each example
/// once. Batches count from 0, and on through the epochs.
class BatchOrder {
 public:
  /// Without a seed, the examples stay in their order.
  BatchOrder(const Dataset& dataset, BatchOptions options,
             std::optional<RandomKey> seed = std::nullopt);

  BatchOrder(BatchOrder&&) = delete;

  [[nodiscard]] const Dataset& dataset() const { return dataset_; }

  /// It is the same in every epoch.
  [[nodiscard]] Index batch_count() const;

  /// A worker's micro-batches of a batch, without the last ones if they are empty. A stream is in
  /// the same micro-batch in every batch. See make_batch for `noise`.
  std::vector<Batch> micro_batches(Index number, Deal deal,
                                   std::optional<RandomKey> noise = std::nullopt);

 private:
  [[nodiscard]] bool goes_by_length() const {
    return options_.tokens > 0 || options_.sort_by_length;
  }
  [[nodiscard]] RandomKey key_of(Index epoch) const;
  [[nodiscard]] BlockShuffle shuffle_of(Index epoch) const;
  std::vector<std::vector<Index>> cut(Index epoch, Index batch, Deal deal);
  std::vector<Index> examples_of(Index epoch, Index batch, Deal deal);
  std::vector<Index> from_whole_shuffle(Index epoch, Index first, Index end);
  std::vector<Index> from_block_shuffle(Index epoch, Index first, Index end, Deal deal);
  std::vector<Index> by_length(Index epoch, Index batch, Deal deal);

  // Batches that go by length are made within windows that are the same in every epoch. Data that
  // is not shuffled by blocks is one window.
  [[nodiscard]] std::vector<Index> examples_in(Index window) const;
  [[nodiscard]] RandomKey key_of(Index epoch, Index window) const;
  [[nodiscard]] Index count_batches_in(Index window) const;

  /// Makes room for a window's blocks, and starts to fetch this worker's share of it and the next.
  void turn_to(Index window, std::optional<Index> next, Deal deal) const;

  const Dataset& dataset_;
  BatchOptions options_;
  std::optional<RandomKey> seed_;
  std::optional<BlockShuffle> blocks_;
  std::vector<Index> batch_counts_;  ///< By window, if batches go by length.

  // What is at hand.
  Index epoch_ = -1;
  Index window_ = -1;
  std::vector<Index> examples_;  ///< Those of the window, or a stretch of the whole shuffle.
  Index stretch_start_ = 0;
  std::optional<LengthBatches> batches_;
};

}  // namespace troupe::data
