#include "core/metrics/ranks.h"

#include <algorithm>
#include <cmath>
#include <utility>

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
  for (const auto& [rank, truth, group] : ranked_by(&Sample::predicted, samples)) {
    if (std::isnan(rank)) return NAN;
    if (truth != 0) wins.add(rank - ++trues);
  }
  const double falses = static_cast<double>(samples.size()) - trues;
  return trues * falses == 0 ? NAN : wins.value() / (trues * falses);
}

double group_area_under_curve(std::span<const Sample> samples) {
  std::vector<Sample> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted, {}, [](const Sample& one) {
    note_progress();
    return one.group;
  });
  ExactSum areas;
  double counted = 0;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end =
        std::ranges::upper_bound(first, sorted.end(), first->group, {}, &Sample::group);
    const std::span<const Sample> group(std::exchange(first, end), end);
    const auto differs = [&](const Sample& one) { return one.truth != group.front().truth; };
    if (std::ranges::none_of(group, differs)) continue;
    areas.add(area_under_curve(group) * static_cast<double>(group.size()));
    counted += static_cast<double>(group.size());
  }
  return counted == 0 ? NAN : areas.value() / counted;
}

}  // namespace troupe
