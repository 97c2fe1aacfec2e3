#pragma once

// How generated sequences compare with their references.

#include "core/metrics/metric_state.h"

namespace troupe {

using Words = std::vector<std::string>;

/// With a space between two.
std::string joined_words(const Words& words);

/// Counts an output against the reference that is the fewest edits away; of equals, the first.
void count_transcription(MetricState& state, const Words& output,
                         std::span<const Words> references);
/// The share of the outputs that are none of their references.
double sequence_error_rate(const MetricState& state);
/// The edits for each word of the references.
double token_error_rate(const MetricState& state);

void count_translation(MetricState& state, const Words& output, const Words& reference);
/// Corpus BLEU as sacreBLEU has it by default: the n-th order without a match counts 1 / 2^n of
/// one.
double bleu(const MetricState& state);

}  // namespace troupe
