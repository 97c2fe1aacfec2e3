#pragma once

#include <cmath>

#include "core/data/batch/batch_order.h"
#include "core/decode/search.h"

namespace troupe::config {

struct Document;

/// The `decode` section.
struct DecodeOptions {
  struct LengthLimit {
    Index base = 0;
    double per_source_token = 0;

    [[nodiscard]] Index for_source(Index tokens) const {
      return base + std::llround(per_source_token * static_cast<double>(tokens));
    }
  };

  Index batch_size = 1;
  nn::SearchOptions search;
  LengthLimit min_length;
  LengthLimit max_length;
  RandomKey seed;
  bool prints_scores = false;
  Index items = 1;
  bool excludes_seen = false;
};

DecodeOptions make_decode_options(const Document& document);

/// The global batches of an evaluation that cuts each into so many micro-batches. The streams of
/// running text, and so its score, do not depend on that number.
data::BatchOptions scoring_batches(const Document& document, Index micro_batches);

}  // namespace troupe::config
