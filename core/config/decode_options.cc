#include "core/config/decode_options.h"

#include "core/config/document.h"

namespace troupe::config {

namespace {

// A stream starts without context, which must not weigh on the perplexity of a short text.
constexpr Index kShortestScoredStream = 2000;

}  // namespace

DecodeOptions make_decode_options(const Document& document) {
  const Decode& decode = document.config.decode();
  DecodeOptions options{.batch_size = decode.batch_size(),
                        .search = {.end_token = data::kEndId,
                                   .beam = decode.beam(),
                                   .n_best = decode.n_best(),
                                   .length_penalty = decode.length_penalty()},
                        .min_length = {decode.min_length(), decode.min_length_ratio()},
                        .max_length = {decode.max_length(), decode.max_length_ratio()},
                        .seed = RandomKey(decode.seed()).with("decoding"),
                        .prints_scores = decode.scores(),
                        .prints_all_heads = decode.all_heads(),
                        .items = decode.items(),
                        .excludes_seen = decode.exclude_seen()};
  if (decode.method() == Decode::SAMPLE) {
    options.search.sampling = {decode.temperature(), decode.top_k()};
  } else if (decode.n_best() > decode.beam()) {
    document.locations.fail("decode.n_best", "a beam of {} cannot give {} hypotheses",
                            decode.beam(), decode.n_best());
  }
  if (decode.min_length() > decode.max_length()) {
    document.locations.fail("decode.min_length", "is above max_length, which is {}",
                            decode.max_length());
  }
  return options;
}

data::BatchOptions scoring_batches(const Document& document, Index micro_batches) {
  const Train& train = document.config.train();
  if (train.has_window()) {
    return {.size = train.batch_size(),
            .window = train.window(),
            .shortest_stream = kShortestScoredStream};
  }
  return {.size = Index{document.config.decode().batch_size()} * micro_batches};
}

}  // namespace troupe::config
