#pragma once

// The chunks that tags such as B-NP and I-NP mark, as the CoNLL script finds them.

#include "core/metrics/metric_state.h"

namespace troupe {

/// Whether the labels are O and tags such as B-NP and I-NP (or M, E, S, L and U).
bool are_chunk_tags(std::span<const std::string> labels);

struct Chunk {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string_view type;

  auto operator<=>(const Chunk&) const = default;
};

/// In order. An I tag that has nothing to continue starts a chunk.
std::vector<Chunk> find_chunks(std::span<const std::string_view> tags);

/// Counts those of one sentence, with their types as the classes of classes.h.
void count_chunks(MetricState& state, std::span<const std::string_view> predicted,
                  std::span<const std::string_view> truth);

}  // namespace troupe
