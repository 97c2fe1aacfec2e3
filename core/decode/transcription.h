#pragma once

// From the frames of a CTC model to its labels.

#include <span>
#include <vector>

#include "core/base/dtype.h"

namespace troupe::decode {

struct Transcript {
  std::vector<Index> labels;
  double log_probability = 0;  ///< Of those of its alignments that the search kept.
};

/// The likeliest `beam` transcripts or fewer, the best first. `logits` is [frames, classes], and
/// the last class is the blank. A beam of 1 is greedy: it takes the best class of each frame. A
/// wider one searches over prefixes, and sums the alignments of each.
std::vector<Transcript> transcribe(std::span<const double> logits, Index classes, Index beam);

}  // namespace troupe::decode
