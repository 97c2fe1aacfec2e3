#include "core/metrics/sequences.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/base/edit_distance.h"

namespace troupe {
namespace {

constexpr int kBleuOrders = 4;

using Ngram = std::vector<std::string_view>;

/// How many bytes the white space at the start of the text has, by the rules of Python's `split`.
std::size_t space_bytes(std::string_view text) {
  const char first = text.front();
  if ((first >= '\t' && first <= '\r') || (first >= '\x1C' && first <= ' ')) return 1;
  if (text.starts_with("\u0085") || text.starts_with("\u00A0")) return 2;
  constexpr std::array<std::string_view, 6> kOthers{"\u1680", "\u2028", "\u2029",
                                                    "\u202F", "\u205F", "\u3000"};
  const std::string_view three = text.substr(0, 3);
  return (three >= "\u2000" && three <= "\u200A") || std::ranges::count(kOthers, three) > 0 ? 3 : 0;
}

/// A word of the data may hold a no-break space, at which sacreBLEU splits it.
Ngram split_as_sacrebleu(const Words& words) {
  Ngram parts;
  for (std::string_view word : words) {
    for (std::size_t at = 0; !word.empty();) {
      const std::size_t space = at == word.size() ? 0 : space_bytes(word.substr(at));
      if (space == 0 && at < word.size()) {
        ++at;
        continue;
      }
      if (at > 0) parts.push_back(word.substr(0, at));
      word.remove_prefix(std::exchange(at, 0) + space);
    }
  }
  return parts;
}

std::vector<Ngram> sorted_ngrams(const Ngram& words, std::size_t order) {
  std::vector<Ngram> ngrams;
  for (std::size_t first = 0; first + order <= words.size(); ++first) {
    ngrams.emplace_back(&words[first], &words[first] + order);
  }
  std::ranges::sort(ngrams);
  return ngrams;
}

std::string all_ngrams(int order) { return fmt::format("{}-grams", order); }
std::string matched_ngrams(int order) { return fmt::format("matched {}-grams", order); }

}  // namespace

std::string joined_words(const Words& words) { return fmt::format("{}", fmt::join(words, " ")); }

void count_transcription(MetricState& state, const Words& output,
                         std::span<const Words> references) {
  const auto edits_to = [&](const Words& reference) {
    return static_cast<double>(edit_distance(output, reference));
  };
  const Words& nearest = *std::ranges::min_element(references, {}, edits_to);
  state.add("transcriptions", 1);
  state.add("wrong transcriptions", output == nearest ? 0 : 1);
  state.add("edits", edits_to(nearest));
  state.add("reference words", static_cast<double>(nearest.size()));
}

double sequence_error_rate(const MetricState& state) {
  return state.ratio("wrong transcriptions", "transcriptions");
}

double token_error_rate(const MetricState& state) {
  return state.ratio("edits", "reference words");
}

void count_translation(MetricState& state, const Words& output, const Words& reference) {
  const Ngram given = split_as_sacrebleu(output);
  const Ngram right = split_as_sacrebleu(reference);
  state.add("reference words", static_cast<double>(right.size()));
  for (int order = 1; order <= kBleuOrders; ++order) {
    const std::vector<Ngram> ngrams = sorted_ngrams(given, order);
    std::vector<Ngram> matched;
    std::ranges::set_intersection(ngrams, sorted_ngrams(right, order), std::back_inserter(matched));
    state.add(all_ngrams(order), static_cast<double>(ngrams.size()));
    state.add(matched_ngrams(order), static_cast<double>(matched.size()));
  }
}

double bleu(const MetricState& state) {
  if (state.sum(matched_ngrams(1)) == 0) return 0;
  double log_precisions = 0;
  double stand_in = 1;
  for (int order = 1; order <= kBleuOrders; ++order) {
    const double ngrams = state.sum(all_ngrams(order));
    const double matched = state.sum(matched_ngrams(order));
    if (ngrams == 0) return 0;
    log_precisions += std::log((matched > 0 ? matched : stand_in /= 2) / ngrams);
  }
  const double log_brevity = std::min(0.0, 1 - state.ratio("reference words", all_ngrams(1)));
  return 100 * std::exp(log_brevity + log_precisions / kBleuOrders);
}

}  // namespace troupe
