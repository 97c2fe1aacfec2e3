#include "core/metrics/ranks.h"

#include <algorithm>
#include <cmath>

#include "core/base/activity.h"

namespace troupe {

using Sample = MetricState::Sample;

std::vector<Sample> ranked_by(double Sample::* number, std::span<const Sample> samples) {
  std::vector<Sample> ranked(samples.begin(), samples.end());
  if (std::ranges::any_of(ranked, [&](const Sample& one) { return std::isnan(one.*number); })) {
    for (Sample& one : ranked) one.*number = NAN;
    return ranked;
  }
  std::ranges::sort(ranked, {}, [&](const Sample& one) {
    note_progress();
    return one.*number;
  });
  for (std::size_t first = 0, end = 0; first < ranked.size();) {
    while (end < ranked.size() && ranked[end].*number == ranked[first].*number) ++end;
    const double rank = static_cast<double>(first + 1 + end) / 2;
    while (first < end) ranked[first++].*number = rank;
  }
  return ranked;
}

// By the Mann-Whitney statistic.
double area_under_curve(std::span<const Sample> samples) {
  double trues = 0;
  ExactSum wins;
  for (const auto& [rank, truth] : ranked_by(&Sample::predicted, samples)) {
    if (std::isnan(rank)) return NAN;
    if (truth != 0) wins.add(rank - ++trues);
  }
  const double falses = static_cast<double>(samples.size()) - trues;
  return trues * falses == 0 ? NAN : wins.value() / (trues * falses);
}

}  // namespace troupe
