#pragma once

#include <vector>

#include "core/base/dtype.h"
#include "core/base/random.h"

namespace troupe::data {

/// What a random permutation of the numbers below `count` makes of `number`. It takes no memory.
Index permuted(Index number, Index count, RandomKey key);

/// A random order of examples that lie in blocks, for which each block is read once, and whole.
///
/// The blocks are dealt at random to windows, which come one after another. A window goes in
/// rounds, each of which takes one random example from each of its blocks. So a batch draws evenly
/// on hundreds of places in the data, however that is sorted. Checkpoints depend on this order.
class BlockShuffle {
 public:
  /// A window has at most `most_blocks` full blocks.
  BlockShuffle(Index examples, Index block_size, Index most_blocks, RandomKey key);

  [[nodiscard]] Index windows() const { return windows_; }
  /// The place in the order where a window starts. That of the one after the last is the end.
  [[nodiscard]] Index start_of(Index window) const;
  [[nodiscard]] Index window_at(Index place) const;
  /// Rising.
  [[nodiscard]] std::vector<Index> blocks_of(Index window) const;

  /// The examples at some places of the order.
  std::vector<Index> examples(Index first, Index end);

 private:
  [[nodiscard]] Index blocks_before(Index window) const { return full_blocks_ * window / windows_; }
  [[nodiscard]] Index example_at(Index place_in_window) const;
  void enter(Index window);

  Index block_size_;
  Index full_blocks_;
  Index rest_;  ///< The examples of a last block that is not full.
  Index windows_;
  Index window_of_rest_;
  RandomKey key_;

  // Of the window that was entered last.
  Index window_ = -1;
  std::vector<Index> blocks_;
  Index stride_ = 1;
  Index stride_without_rest_ = 1;
};

}  // namespace troupe::data
