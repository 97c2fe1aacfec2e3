#pragma once

#include "core/data/batch/batch_order.h"
#include "core/decode/decode_options.h"

namespace troupe::config {

struct Document;

DecodeOptions make_decode_options(const Document& document);

/// The global batches of an evaluation that cuts each into so many micro-batches. The streams of
/// running text, and so its score, do not depend on that number.
data::BatchOptions scoring_batches(const Document& document, Index micro_batches);

}  // namespace troupe::config
