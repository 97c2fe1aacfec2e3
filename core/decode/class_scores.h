#pragma once

// Scoring against every row of a table that may be too large for one rank. Each owner scores its
// rows a block at a time, and the results merge.

#include <span>
#include <vector>

#include "core/metrics/exact_log_sum_exp.h"
#include "core/tensor/row_range.h"
#include "kernels/device.h"

namespace troupe::decode {

struct ClassQueries {
  [[nodiscard]] Index size() const { return std::ssize(targets); }
  void append(const ClassQueries& more);

  std::vector<double> features;  ///< [queries, width]
  std::vector<Index> targets;
  std::vector<Index> excluded;       ///< Classes that may not be among a query's best.
  std::vector<Index> excluded_ends;  ///< For each query, where its own end.
};

/// What some of the classes say about each query.
struct ClassScores {
  struct Loss {
    double log_sum_exp;
    double target_score = 0;  ///< 0 if the target is not among these classes.
  };

  struct Class {
    double score;
    Index id = -1;  ///< -1 where there are too few classes.
  };

  /// Of no classes yet.
  ClassScores(Index queries, Index best_count, bool is_exact = false);

  /// Takes in the scores of other classes.
  void merge(const ClassScores& other);

  /// For each query, once all classes are in.
  [[nodiscard]] std::vector<double> cross_entropies() const;

  /// The highest first, and of equals the lower id.
  [[nodiscard]] std::span<const Class> best_of(Index query) const {
    return std::span(best).subspan(query * best_count, best_count);
  }

  Index best_count;
  std::vector<Loss> losses;
  std::vector<Class> best;  ///< [queries, best_count]
  /// For each query if they are exact, and otherwise empty.
  std::vector<ExactLogSumExp> normalizers;
};

/// The classes that one rank has. A score is scale * features . weights + bias.
struct Classes {
  ConstView weights;
  ConstView bias;  ///< One row, or without data.
  RowRange range;
  double scale = 1;
};

ClassScores score_classes(const ClassQueries& queries, Index best_count, const Classes& classes,
                          Stream& stream);

/// The same for classes without a bias, with bits that do not depend on how they are dealt to
/// ranks. A GPU's products round by their shapes, so the rows are copied from `stream` to `host`.
ClassScores score_classes_exactly(const ClassQueries& queries, Index best_count,
                                  const Classes& classes, Stream& stream, Stream& host);

}  // namespace troupe::decode
