#pragma once

// A step's gradient is a sum of terms: first a worker's micro-batches, and then what the workers
// send.
//
// In reproducible mode it is one fixed tree over the numbers of the micro-batches,
// ((0+1)+(2+3))+... A worker has a run of micro-batches, adds up the largest whole subtrees in it,
// and sends those apart. The owners finish the tree. So no bit depends on who computed what.

#include "core/config/train_options.h"

namespace troupe {

/// How the workers' micro-batches make up the terms that they send. It is the same for all of them.
struct TermLayout {
  TermLayout(const config::TrainOptions& options, int workers);

  [[nodiscard]] Index micro_batches_each() const { return terms_each * micro_batches_in_term; }

  Index terms_each = 1;
  Index micro_batches_in_term = 1;
};

}  // namespace troupe
