// The classes that a sampled softmax scores beside each target. They are the same for all rows of a
// step, on every worker.
#pragma once

#include <span>
#include <vector>

#include "core/base/random.h"
#include "core/data/encode/vocabulary.h"

namespace troupe {

struct Negatives {
  static constexpr Index kPadding = -1;

  /// With the first in the place of each kPadding, which is ruled out and needs any row.
  [[nodiscard]] std::vector<Index> rows() const;

  std::vector<Index> ids;
  /// What to add to their scores, so that the sum of the exponentials is an unbiased estimate of
  /// that over all classes.
  std::vector<double> corrections;
};

enum class SamplingLaw : std::uint8_t {
  /// Suits classes that are numbered by steeply falling frequency, as words are: class c has the
  /// chance log((c + 2) / (c + 1)) / log(classes + 1).
  kZipf,
  kUniform,
};

/// Independent draws.
Negatives draw_classes(Index count, Index classes, RandomKey key, SamplingLaw law);

/// The distinct ones among the targets of a global batch, or a random `count` of them if there are
/// more. A class is corrected for its chance to be in a batch of that size, which follows from its
/// share of the `all_targets` that the vocabulary has counted.
Negatives draw_from_batch(Index count, std::span<const Index> targets,
                          const data::Vocabulary& vocabulary, Index all_targets, RandomKey key);

}  // namespace troupe
