#include "dist/plan/term_layout.h"

namespace troupe {

TermLayout::TermLayout(const config::TrainOptions& options, int workers)
    : micro_batches_in_term(options.accumulate) {
  if (!options.is_reproducible()) return;
  const Index micro_batches = ceil_div(options.fixed_micro_batches, Index{workers});
  // Every worker's run starts at a multiple of the largest power of 2 that divides its length.
  micro_batches_in_term = workers == 1 ? micro_batches : micro_batches & -micro_batches;
  terms_each = micro_batches / micro_batches_in_term;
}

}  // namespace troupe
