#pragma once

#include <cmath>

#include "core/decode/search.h"

namespace troupe {

/// How a model answers: the `decode` section of its config.
struct DecodeOptions {
  struct LengthLimit {
    Index base = 0;
    double per_source_token = 0;

    [[nodiscard]] Index for_source(Index tokens) const {
      return base + std::llround(per_source_token * static_cast<double>(tokens));
    }
  };

  /// For `predict --top-k`. Throws InputError if a search cannot give so many sequences.
  void ask_for_best(Index count) {
    if (!search.sampling && count > search.beam) {
      throw InputError(
          "--top-k {0}: a beam of {1} gives no more than {1}; add --set decode.beam={0}", count,
          search.beam);
    }
    search.n_best = count;
  }

  Index batch_size = 1;
  decode::SearchOptions search;
  LengthLimit min_length;
  LengthLimit max_length;
  RandomKey seed;
  bool prints_scores = false;
  bool prints_all_heads = false;
  Index items = 1;
  bool excludes_seen = false;
};

}  // namespace troupe
