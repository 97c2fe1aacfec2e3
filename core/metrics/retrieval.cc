#include "core/metrics/retrieval.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace troupe {
namespace {

constexpr std::string_view kRankedUsers = "ranked users";
constexpr std::string_view kColdTargets = "cold targets";

std::string at_cutoff(std::string_view metric, Index cutoff) {
  return fmt::format("{}_at_{}", metric, cutoff);
}

double discount(double rank) { return 1 / std::log2(rank + 1); }

}  // namespace

void count_ranks(MetricState& state, std::span<double> ranks, std::span<const Index> cutoffs) {
  std::ranges::sort(ranks);
  state.add(kRankedUsers, 1);
  state.add("mrr", 1 / ranks.front());
  for (const Index cutoff : cutoffs) {
    const std::span hits(ranks.begin(),
                         std::ranges::upper_bound(ranks, static_cast<double>(cutoff)));
    if (hits.empty()) continue;
    double gain = 0;
    for (const double rank : hits) gain += discount(rank);
    double ideal_gain = 0;
    for (Index rank = 1; rank <= std::min(cutoff, std::ssize(ranks)); ++rank) {
      ideal_gain += discount(static_cast<double>(rank));
    }
    state.add(at_cutoff("hr", cutoff), 1);
    state.add(at_cutoff("ndcg", cutoff), gain / ideal_gain);
    state.add(at_cutoff("mrr", cutoff), 1 / hits.front());
    state.add(at_cutoff("recall", cutoff),
              static_cast<double>(hits.size()) / static_cast<double>(ranks.size()));
  }
}

Metrics retrieval_metrics(const MetricState& state, std::span<const Index> cutoffs,
                          bool has_recall) {
  Metrics all;
  const auto add = [&](const std::string& name) {
    all.emplace_back(name, state.ratio(name, kRankedUsers));
  };
  for (const Index cutoff : cutoffs) {
    for (const char* metric : {"hr", "ndcg", "mrr"}) add(at_cutoff(metric, cutoff));
    if (has_recall) add(at_cutoff("recall", cutoff));
  }
  add("mrr");
  return all;
}

void count_cold_rank(MetricState& state, double rank, std::span<const Index> cutoffs) {
  state.add(kColdTargets, 1);
  for (const Index cutoff : cutoffs) {
    if (rank <= static_cast<double>(cutoff)) state.add(at_cutoff("cold_hr", cutoff), 1);
  }
}

Metrics cold_metrics(const MetricState& state, std::span<const Index> cutoffs) {
  Metrics all;
  for (const Index cutoff : cutoffs) {
    const std::string name = at_cutoff("cold_hr", cutoff);
    all.emplace_back(name, state.sum(kColdTargets) == 0 ? NAN : state.ratio(name, kColdTargets));
  }
  return all;
}

}  // namespace troupe
