#include "core/metrics/metrics.h"

#include <algorithm>
#include <cmath>

#include "core/base/activity.h"
#include "core/base/edit_distance.h"
#include "core/base/suggest.h"

namespace troupe::nn {
namespace {

struct Chunk {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string_view type;

  auto operator<=>(const Chunk&) const = default;
};

bool has_prefix(std::string_view tag, std::string_view letters) {
  return !tag.empty() && letters.find(tag[0]) != std::string_view::npos &&
         (tag.size() == 1 || tag[1] == '-');
}

bool is_in_chunk(std::string_view tag) { return has_prefix(tag, "BIESLU"); }

/// An I tag that has nothing to continue starts a chunk.
std::vector<Chunk> find_chunks(std::span<const std::string_view> tags) {
  std::vector<Chunk> chunks;
  bool is_open = false;
  for (std::size_t at = 0; at < tags.size(); ++at) {
    const std::string_view tag = tags[at];
    if (is_open && has_prefix(tag, "IEL") && tag.substr(1) == chunks.back().type) {
      chunks.back().end = at + 1;
    } else if (is_in_chunk(tag)) {
      chunks.push_back({at, at + 1, tag.substr(1)});
    }
    is_open = has_prefix(tag, "BI");
  }
  return chunks;
}

double ratio(double part, double whole) { return whole == 0 ? 0 : part / whole; }

using Ngram = std::vector<std::string_view>;

std::vector<Ngram> sorted_ngrams(const Words& words, std::size_t order) {
  std::vector<Ngram> ngrams;
  for (std::size_t first = 0; first + order <= words.size(); ++first) {
    ngrams.emplace_back(&words[first], &words[first] + order);
  }
  std::ranges::sort(ngrams);
  return ngrams;
}

/// Corpus BLEU as sacreBLEU has it by default: the n-th order without a match counts 1 / 2^n of
/// one.
double bleu(const MetricState& state) {
  using enum MetricState::Sum;
  if (state[kMatchedNgrams] == 0) return 0;
  double log_precisions = 0;
  double stand_in = 1;
  for (int order = 0; order < kBleuOrders; ++order) {
    const double ngrams = state[static_cast<MetricState::Sum>(kNgrams + order)];
    const double matched = state[static_cast<MetricState::Sum>(kMatchedNgrams + order)];
    if (ngrams == 0) return 0;
    log_precisions += std::log((matched > 0 ? matched : stand_in /= 2) / ngrams);
  }
  const double log_brevity = std::min(0.0, 1 - state[kReferenceWords] / state[kOutputWords]);
  return 100 * std::exp(log_brevity + log_precisions / kBleuOrders);
}

Metrics ranking_metrics(const MetricState& state) {
  double hits = 0;
  double discounted = 0;
  for (int place = 0; place < MetricState::kRankedItems; ++place) {
    const double here = state[static_cast<MetricState::Sum>(MetricState::kHits + place)];
    hits += here;
    discounted += here / std::log2(place + 2);
  }
  return {{"hr_at_10", ratio(hits, state[MetricState::kExamples])},
          {"ndcg_at_10", ratio(discounted, state[MetricState::kExamples])}};
}

/// The chance that a true example scores above a false one, with a tie as half. NaN unless there
/// are both.
double area_under_curve(std::vector<MetricState::BinaryScore> scores) {
  if (std::ranges::any_of(scores, [](const auto& one) { return std::isnan(one.score); })) {
    return NAN;
  }
  std::ranges::sort(scores, {}, [](const MetricState::BinaryScore& one) {
    note_progress();
    return one.score;
  });
  double trues = 0;
  double falses = 0;
  double wins = 0;
  for (auto next = scores.begin(); next != scores.end();) {
    std::array<double, 2> tied{};
    for (const double score = next->score; next != scores.end() && next->score == score; ++next) {
      tied.at(next->truth) += 1;
    }
    wins += tied[1] * (falses + tied[0] / 2);
    falses += tied[0];
    trues += tied[1];
  }
  return trues * falses == 0 ? NAN : wins / (trues * falses);
}

}  // namespace

MetricState& MetricState::operator+=(const MetricState& other) {
  std::ranges::transform(sums_, other.sums_, sums_.begin(), std::plus());
  loss_ += other.loss_;
  binary_scores_.insert(binary_scores_.end(), other.binary_scores_.begin(),
                        other.binary_scores_.end());
  return *this;
}

void MetricState::count_hit(Index place) { sums_.at(kHits + place) += 1; }

void MetricState::count_prediction(Index predicted, std::span<const Index> true_labels) {
  sums_[kPredictions] += 1;
  sums_[kTrueLabels] += static_cast<double>(true_labels.size());
  if (std::ranges::find(true_labels, predicted) != true_labels.end()) sums_[kRightPredictions] += 1;
}

void MetricState::count_chunks(std::span<const std::string_view> predicted,
                               std::span<const std::string_view> truth) {
  const std::vector<Chunk> true_chunks = find_chunks(truth);
  sums_[kTrueChunks] += static_cast<double>(true_chunks.size());
  for (const Chunk& chunk : find_chunks(predicted)) {
    sums_[kPredictedChunks] += 1;
    if (std::ranges::binary_search(true_chunks, chunk)) sums_[kRightChunks] += 1;
  }
}

void MetricState::count_transcription(const Words& output, std::span<const Words> references) {
  const auto edits_to = [&](const Words& reference) {
    return static_cast<double>(edit_distance(output, reference));
  };
  const Words& nearest = *std::ranges::min_element(references, {}, edits_to);
  sums_[kOutputs] += 1;
  sums_[kWrongOutputs] += output == nearest ? 0 : 1;
  sums_[kEdits] += edits_to(nearest);
  sums_[kReferenceWords] += static_cast<double>(nearest.size());
}

void MetricState::count_translation(const Words& output, const Words& reference) {
  sums_[kOutputs] += 1;
  sums_[kOutputWords] += static_cast<double>(output.size());
  sums_[kReferenceWords] += static_cast<double>(reference.size());
  for (int order = 0; order < kBleuOrders; ++order) {
    const std::vector<Ngram> ngrams = sorted_ngrams(output, order + 1);
    std::vector<Ngram> matched;
    std::ranges::set_intersection(ngrams, sorted_ngrams(reference, order + 1),
                                  std::back_inserter(matched));
    sums_[kNgrams + order] += static_cast<double>(ngrams.size());
    sums_[kMatchedNgrams + order] += static_cast<double>(matched.size());
  }
}

bool are_chunk_tags(std::span<const std::string> labels) {
  return std::ranges::any_of(labels, is_in_chunk) &&
         std::ranges::all_of(labels,
                             [](const std::string& tag) { return tag == "O" || is_in_chunk(tag); });
}

Metrics compute_metrics(Task task, const MetricState& state) {
  using enum MetricState::Sum;
  const double loss = ratio(state.loss().value(), state[kLossTerms]);
  const double precision = ratio(state[kRightPredictions], state[kPredictions]);
  const auto with = [&](MetricState::Sum examples, const Metrics& own) {
    Metrics metrics{{"examples", state[examples]}, {"loss", loss}};
    metrics.insert(metrics.end(), own.begin(), own.end());
    return metrics;
  };
  switch (task) {
    case Task::kMultiLabel:
      return with(kExamples, {{"p_at_1", precision},
                              {"r_at_1", ratio(state[kRightPredictions], state[kTrueLabels])}});
    case Task::kChunks:
      return with(
          kExamples,
          {{"f1", ratio(2 * state[kRightChunks], state[kPredictedChunks] + state[kTrueChunks])},
           {"accuracy", precision}});
    case Task::kText:
      return with(kExamples, {{"perplexity", std::exp(loss)}});
    case Task::kTranscription:
      return with(kOutputs, {{"wer", ratio(state[kWrongOutputs], state[kOutputs])},
                             {"per", ratio(state[kEdits], state[kReferenceWords])},
                             {"perplexity", std::exp(loss)}});
    case Task::kTranslation:
      return with(kOutputs, {{"bleu", bleu(state)}, {"perplexity", std::exp(loss)}});
    case Task::kRanking:
      return with(kExamples, ranking_metrics(state));
    case Task::kBinary:
      return with(kExamples,
                  {{"auc", area_under_curve(state.binary_scores())}, {"accuracy", precision}});
    case Task::kLabel:
      break;
  }
  return with(kExamples, {{"accuracy", precision}});
}

double metric_named(const Metrics& metrics, std::string_view name) {
  for (const auto& [known, value] : metrics) {
    if (known == name) return value;
  }
  throw InputError("this model has no metric '{}'; {}", name, suggest_key(name, metrics));
}

bool higher_is_better(std::string_view metric) {
  return metric != "loss" && metric != "perplexity" && metric != "wer" && metric != "per";
}

}  // namespace troupe::nn
