#pragma once

#include <map>
#include <span>
#include <vector>

#include "dist/shard/route.h"

namespace troupe::api::detail {

/// Draws each step's batch from the seed, and deals it out to the workers. In reproducible mode it
/// deals whole micro-batches, which do not depend on the number of workers.
class BatchDealer {
 public:
  explicit BatchDealer(const RouteContext& context) : context_(context) {}

  /// This worker's examples for the next step, when `steps` have been taken.
  std::vector<Index> deal(Index steps, Index examples, Index size);
  /// In reproducible mode: which of this worker's micro-batches an example was dealt to. Throws
  /// InputError if it was dealt to none for the next step.
  [[nodiscard]] Index micro_batch_of(Index steps, Index example) const;

 private:
  struct Deal {
    Index steps = -1;
    Index examples = 0;
    Index size = 0;
    std::map<Index, Index> micro_batches;  ///< By example.
  };

  std::span<const Index> global_batch(Index steps, Index examples, Index size);

  const RouteContext& context_;
  Index epoch_ = -1;
  std::vector<Index> order_;  ///< Of the examples in that epoch. Checkpoints count on it.
  Deal last_;
};

}  // namespace troupe::api::detail
