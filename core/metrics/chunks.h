#pragma once

// The chunks that tags such as B-NP and I-NP mark, as the CoNLL script finds them.

#include "core/metrics/metric_state.h"

namespace troupe {

/// Whether the labels are O and tags such as B-NP and I-NP (or M, E, S, L and U).
bool are_chunk_tags(std::span<const std::string> labels);

/// Counts those of one sentence, with their types as the classes of classes.h.
void count_chunks(MetricState& state, std::span<const std::string_view> predicted,
                  std::span<const std::string_view> truth);

}  // namespace troupe
