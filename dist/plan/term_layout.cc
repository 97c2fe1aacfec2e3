#include "dist/plan/term_layout.h"

namespace troupe {

TermLayout::TermLayout(const config::TrainOptions& options, int workers)
    : pieces_in_term(options.accumulate) {
  if (!options.is_reproducible()) return;
  const Index pieces = ceil_div(options.fixed_pieces, Index{workers});
  // Every worker's run starts at a multiple of the largest power of 2 that divides its length.
  pieces_in_term = workers == 1 ? pieces : pieces & -pieces;
  terms_each = pieces / pieces_in_term;
}

}  // namespace troupe
