// How well a ranking places the items that a user went on to take.
#pragma once

#include <limits>
#include <span>

#include "core/metrics/metric_state.h"
#include "core/metrics/metrics.h"

namespace troupe {

/// The rank of a target that is not ranked at all.
inline constexpr double kUnranked = std::numeric_limits<double>::infinity();

/// Adds one user, whose targets have these ranks, from 1. It sorts them.
void count_ranks(MetricState& state, std::span<double> ranks, std::span<const Index> cutoffs);

/// `hr_at_K`, `ndcg_at_K`, `mrr_at_K` and perhaps `recall_at_K` for each cutoff, and then `mrr`.
Metrics retrieval_metrics(const MetricState& state, std::span<const Index> cutoffs,
                          bool has_recall);

/// Adds one target that training never saw.
void count_cold_rank(MetricState& state, double rank, std::span<const Index> cutoffs);

/// `cold_hr_at_K` for each cutoff, which is NaN without such targets.
Metrics cold_metrics(const MetricState& state, std::span<const Index> cutoffs);

}  // namespace troupe
