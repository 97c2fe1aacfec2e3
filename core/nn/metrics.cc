#include "core/nn/metrics.h"

#include <algorithm>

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

}  // namespace

void Tally::count_prediction(Index predicted, std::span<const Index> true_labels) {
  sums_[kPredictions] += 1;
  sums_[kTrueLabels] += static_cast<double>(true_labels.size());
  if (std::ranges::find(true_labels, predicted) != true_labels.end()) sums_[kRightPredictions] += 1;
}

void Tally::count_chunks(std::span<const std::string_view> predicted,
                         std::span<const std::string_view> truth) {
  const std::vector<Chunk> true_chunks = find_chunks(truth);
  sums_[kTrueChunks] += static_cast<double>(true_chunks.size());
  for (const Chunk& chunk : find_chunks(predicted)) {
    sums_[kPredictedChunks] += 1;
    if (std::ranges::binary_search(true_chunks, chunk)) sums_[kRightChunks] += 1;
  }
}

bool are_chunk_tags(std::span<const std::string> labels) {
  return std::ranges::any_of(labels, is_in_chunk) &&
         std::ranges::all_of(labels,
                             [](const std::string& tag) { return tag == "O" || is_in_chunk(tag); });
}

Metrics compute_metrics(Task task, const Tally& tally) {
  using enum Tally::Sum;
  Metrics metrics{{"examples", tally[kExamples]}, {"loss", ratio(tally[kLoss], tally[kLossTerms])}};
  const double precision = ratio(tally[kRightPredictions], tally[kPredictions]);
  if (task == Task::kMultiLabel) {
    metrics.emplace_back("p_at_1", precision);
    metrics.emplace_back("r_at_1", ratio(tally[kRightPredictions], tally[kTrueLabels]));
    return metrics;
  }
  if (task == Task::kChunks) {
    metrics.emplace_back(
        "f1", ratio(2 * tally[kRightChunks], tally[kPredictedChunks] + tally[kTrueChunks]));
  }
  metrics.emplace_back("accuracy", precision);
  return metrics;
}

double metric_named(const Metrics& metrics, std::string_view name) {
  std::vector<std::string> names;
  for (const auto& [known, value] : metrics) {
    if (known == name) return value;
    names.push_back(known);
  }
  throw InputError("this model has no metric '{}'; {}", name, suggest(name, names));
}

bool higher_is_better(std::string_view metric) { return metric != "loss"; }

}  // namespace troupe::nn
