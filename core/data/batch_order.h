#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/data/batch.h"

namespace troupe::data {

struct BatchOptions {
  Index size = 1;  ///< Examples, or with a window, streams.
  Index tokens =
      0;  ///< If not 0, a batch is as many examples as fit in this many tokens, and at least one.
  Index window =
      0;  ///< If not 0, the data is one running text, and a batch this many tokens of each stream.
  bool sort_by_length = false;
};

/// How a global batch is dealt out.
struct Deal {
  int worker = 0;
  int workers = 1;
  Index pieces_each = 1;
};

/// Cuts examples into `count` pieces with about equal numbers of tokens. Pieces may be empty.
std::vector<std::vector<Index>> cut_by_tokens(const Dataset& dataset,
                                              std::span<const Index> examples, Index count);

/// The global batches of each epoch: a function of the seed alone. Every epoch has each example
/// once. Epochs, and the batches within one, count from 0.
class BatchOrder {
 public:
  /// Without a seed, the examples stay in their order.
  BatchOrder(const Dataset& dataset, BatchOptions options,
             std::optional<RandomKey> seed = std::nullopt);

  Index batch_count(Index epoch);

  /// A worker's pieces of a batch, without those that are empty. A stream is in the same piece in
  /// every batch. See make_batch for `noise`.
  std::vector<Batch> pieces(Index epoch, Index batch, Deal deal,
                            std::optional<RandomKey> noise = std::nullopt);

 private:
  void arrange(Index epoch);
  [[nodiscard]] std::vector<std::span<Index>> cut(std::span<Index> examples,
                                                  Index batches_in_each) const;

  const Dataset& dataset_;
  BatchOptions options_;
  std::optional<RandomKey> seed_;
  Index epoch_ = -1;
  std::vector<Index> order_;
  std::vector<std::span<Index>> batches_;
};

/// Where the epochs of a run lie among its steps, which count from 1.
class Epochs {
 public:
  Epochs() = default;
  /// Under a token budget epochs differ in length, so those are gone through that are needed for
  /// `most_epochs` or for `most_steps`, whichever is less.
  Epochs(const Dataset& dataset, BatchOptions options, RandomKey seed, Index most_epochs,
         Index most_steps);

  [[nodiscard]] Index total_steps() const { return total_steps_; }
  [[nodiscard]] Index epoch_of(Index step) const;
  [[nodiscard]] Index steps_before(Index epoch) const {
    return ends_.empty() || epoch == 0 ? epoch * length_ : ends_[epoch - 1];
  }

 private:
  Index total_steps_ = 0;
  Index length_ = 1;         ///< Of every epoch, if they are alike.
  std::vector<Index> ends_;  ///< The last step of each, if they are not.
};

}  // namespace troupe::data
