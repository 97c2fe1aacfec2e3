#pragma once

// Scoring against every row of a table that may be too large for one rank. Each owner scores its
// rows a block at a time, and the results merge.

#include <functional>
#include <span>
#include <vector>

#include "core/metrics/exact_log_sum_exp.h"
#include "core/tensor/row_range.h"
#include "kernels/device.h"

namespace troupe::decode {

struct ClassQueries {
  [[nodiscard]] Index size() const { return std::ssize(targets); }
  [[nodiscard]] std::span<const Index> excluded_of(Index query) const {
    const Index first = query == 0 ? 0 : excluded_ends[query - 1];
    return std::span(excluded).subspan(first, excluded_ends[query] - first);
  }
  void append(const ClassQueries& more);

  std::vector<double> features;  ///< [queries, width]
  std::vector<Index> targets;
  std::vector<Index> excluded;       ///< Classes that may not be among a query's best.
  std::vector<Index> excluded_ends;  ///< For each query, where its own end.
  /// Empty, or for each query whether it is another target of the one before.
  std::vector<bool> continues;
  /// If given, from `score_targets` over all classes, the classes ahead of each target are counted.
  std::vector<double> target_scores;
};

/// What some of the classes say about each query.
struct ClassScores {
  struct Loss {
    double log_sum_exp;
    double target_score = 0;  ///< 0 if the target is not among these classes.
    double ahead = 0;         ///< The classes that rank before the target and are not excluded.
  };

  struct Class {
    double score;
    Index id = -1;  ///< -1 where there are too few classes.
  };

  /// Of no classes yet.
  ClassScores(Index queries, Index best_count, bool is_exact = false);

  /// Takes in the losses of other classes.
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

/// The classes that one rank has. A score is features . weights + bias.
struct Classes {
  ConstView weights;  ///< With `read`, only its dtype and its width count.
  ConstView bias;     ///< One row, or without data.
  RowRange range;
  /// For weights that are not a plain matrix: gives those at some places of the range.
  std::function<void(std::span<const Index> places, View out)> read;
};

/// The score of each query's target, with the bits that `score_classes` gives it on the CPU, or 0
/// if it is not among these classes. With `host`, they are those of `score_classes_exactly`.
std::vector<double> score_targets(const ClassQueries& queries, const Classes& classes,
                                  Stream& stream, Stream* host = nullptr);

ClassScores score_classes(const ClassQueries& queries, Index best_count, const Classes& classes,
                          Stream& stream);

/// The same without the best, for classes without a bias, with bits that do not depend on how they
/// are dealt to ranks. A GPU's products round by their shapes, so the rows are copied from `stream`
/// to `host`.
ClassScores score_classes_exactly(const ClassQueries& queries, const Classes& classes,
                                  Stream& stream, Stream& host);

}  // namespace troupe::decode
