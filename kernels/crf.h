#pragma once

// The kernels of a linear-chain CRF. See kernels.h for what all kernels have in common.
//
// Each makes the same two sweeps over a sequence. The first runs from the end, and finds what the
// rest of the sequence is worth after each tag. That turns the CRF into a Markov chain, in which
// tag j follows state i with the chance exp(transitions[i][j] + outlook[j] - totals[i]). The second
// runs along that chain from the start, and carries a gradient, a probability or the best tag.

#include <string_view>

#include "kernels/ruled_out.h"
#include "kernels/view.h"

namespace troupe::kernels {

/// A state is a tag, or the edge of the sequence, which comes after the tags.
struct Crf {
  ConstView scores;       ///< [rows, tags]
  ConstView transitions;  ///< [tags + 1, tags + 1], from the row's state to the column's.
  Index sequences = 0;
  const Index* offsets = nullptr;  ///< [sequences + 1]

  [[nodiscard]] constexpr Index edge() const { return scores.cols; }
};

/// What the first sweep finds. Each row has a shift of its own, which makes its best outlook 0.
template <class Matrix>
struct CrfSums {
  Matrix outlook;  ///< [rows, tags]: the log-sum-exp of the paths from this tag here to the end.
  Matrix totals;   ///< [rows, tags + 1]: the same from each state before this row.
};

/// loss[r] is -log p(tags[r] | the tags before it), so a sequence's losses add up to its negative
/// log-likelihood. It is 0 if that tag or the one before has no column, or the step is ruled out.
struct CrfLoss {
  static constexpr std::string_view kName = "crf_loss";
  Crf crf;
  const Index* tags = nullptr;  ///< [rows]
  CrfSums<View> sums;
  View loss;  ///< [rows, 1]
};

struct CrfGradient {
  static constexpr std::string_view kName = "crf_gradient";
  Crf crf;
  const Index* tags = nullptr;
  CrfSums<ConstView> sums;
  ConstView d_loss;
  View d_scores;
  View d_transitions;
};

/// The probability of each tag in each row.
struct CrfMarginals {
  static constexpr std::string_view kName = "crf_marginals";
  Crf crf;
  View out;  ///< [rows, tags]
};

/// The best path through each sequence. Of equal ones, that whose first different tag is lower.
struct CrfViterbi {
  static constexpr std::string_view kName = "crf_viterbi";
  Crf crf;
  View tags;  ///< [rows, 1] int64
};

/// The step of the right path into a row.
struct CrfStep {
  constexpr CrfStep(const Crf& crf, const Index* tags, Index row, bool is_first)
      : from(is_first ? crf.edge() : tags[row - 1]),
        to(tags[row]),
        is_known(to >= 0 && to < crf.edge() && (is_first || (from >= 0 && from < crf.edge()))) {}

  Index from;
  Index to;
  bool is_known;
};

}  // namespace troupe::kernels
