#pragma once

// The F1 of the chunks that tags such as B-NP and I-NP mark, as the CoNLL script computes it.

#include "core/metrics/metric_state.h"

namespace troupe {

/// Whether the labels are O and tags such as B-NP and I-NP (or E, S, L and U).
bool are_chunk_tags(std::span<const std::string> labels);

/// Of one sentence.
void count_chunks(MetricState& state, std::span<const std::string_view> predicted,
                  std::span<const std::string_view> truth);
double chunk_f1(const MetricState& state);

}  // namespace troupe
