#pragma once

#include <functional>
#include <vector>

#include "core/tensor/tensor.h"
#include "dist/plan/term_layout.h"

namespace troupe {

/// One of `count` terms whose rows lie in turn: row 0 of each, row 1 of each, and so on.
inline View term_of(View rows, Index term, Index count) {
  return {rows.slice_rows(term, 0).data, rows.dtype, rows.rows / count, rows.cols,
          rows.stride * count};
}

/// Adds terms as they come: from left to right, or in the tree, for which it needs room for about
/// log2 of their number.
class TermSum {
 public:
  /// Writes the term to a partial sum that `is_new`, and adds it to any other.
  using Put = std::function<void(View partial, bool is_new)>;

  TermSum(const config::TrainOptions& options, Stream& stream)
      : is_tree_(options.is_reproducible()), stream_(stream) {}

  /// Where the term may be computed, so that `add` need not copy it. Without rows if nowhere.
  View free_place(Index number, View total);
  /// Terms come in order, from 0. After the last, `total` holds their sum.
  void add(Index number, bool is_last, View total, const Put& put);
  /// The term may lie in its free place.
  void add(Index number, bool is_last, View total, ConstView term);

 private:
  View partial(Index depth, View total);

  bool is_tree_;
  Stream& stream_;
  std::vector<Tensor> partials_;  ///< The subtrees that wait for their siblings, after `total`.
};

}  // namespace troupe
