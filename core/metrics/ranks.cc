#include "core/metrics/ranks.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/base/activity.h"

namespace troupe {
namespace {

/// Equal numbers travel as one, so a model that scores all alike burdens no holder.
struct Tie {
  double number = 0;
  double count = 0;
};

template <class T, class Key>
void sort_by(std::vector<T>& values, const Key& key) {
  std::ranges::sort(values, {}, [&](const T& one) {
    note_progress();
    return std::invoke(key, one);
  });
}

void add_tie(Tie tie, std::vector<Tie>& rising) {
  if (rising.empty() || rising.back().number != tie.number) rising.push_back({tie.number});
  rising.back().count += tie.count;
}

/// A sample sort: each holder gets one range of the numbers, and about equally many.
std::vector<std::vector<Tie>> split_by_range(std::span<const Tie> rising, const Samples& samples) {
  constexpr std::size_t kProbes = 64;
  const auto holders = static_cast<std::size_t>(samples.holders->size());
  std::vector<double> probes;
  for (std::size_t at = 0; at < kProbes && !rising.empty(); ++at) {
    // Holders have alike numbers, so each probes other quantiles.
    const std::size_t turn = at * holders + samples.holders->rank();
    probes.push_back(rising[turn * rising.size() / (kProbes * holders)].number);
  }
  probes = samples.allgather(probes);
  std::ranges::sort(probes);
  std::vector<std::vector<Tie>> parts(holders);
  for (std::size_t part = 0; const Tie& tie : rising) {
    while (part + 1 < holders && tie.number >= probes[(part + 1) * probes.size() / holders]) ++part;
    parts[part].push_back(tie);
  }
  return parts;
}

/// The mean rank of each of a holder's distinct numbers.
std::vector<double> ranks_of(std::span<const Tie> rising, const Samples& samples) {
  const std::vector<std::vector<Tie>> asked = samples.all_to_all(split_by_range(rising, samples));
  std::vector<Tie> all;
  for (const std::vector<Tie>& some : asked) all.insert(all.end(), some.begin(), some.end());
  sort_by(all, &Tie::number);
  std::vector<Tie> range;
  for (const Tie& tie : all) add_tie(tie, range);

  std::vector<double> below{0};
  for (const Tie& tie : range) below.push_back(below.back() + tie.count);
  const std::vector<double> totals = samples.allgather(std::vector{below.back()});
  const double before = std::reduce(totals.begin(), totals.begin() + samples.holders->rank());
  std::vector<std::vector<double>> answers(asked.size());
  for (std::size_t holder = 0; holder < asked.size(); ++holder) {
    for (const Tie& tie : asked[holder]) {
      const auto at = std::ranges::lower_bound(range, tie.number, {}, &Tie::number) - range.begin();
      answers[holder].push_back(before + (below[at] + 1 + below[at + 1]) / 2);
    }
    note_progress();
  }
  std::vector<double> ranks;
  for (const std::vector<double>& some : samples.all_to_all(std::move(answers))) {
    ranks.insert(ranks.end(), some.begin(), some.end());
  }
  return ranks;
}

}  // namespace

Samples ranked_by(double Sample::* number, Samples samples) {
  if (samples.sum([&](const Sample& one) { return std::isnan(one.*number) ? 1 : 0; }) > 0) {
    for (Sample& one : samples.own) one.*number = NAN;
    return samples;
  }
  sort_by(samples.own, number);
  std::vector<Tie> ties;
  for (const Sample& one : samples.own) add_tie({one.*number, 1}, ties);
  const std::vector<double> ranks = ranks_of(ties, samples);
  for (std::size_t tie = 0; Sample & one : samples.own) {
    if (one.*number != ties[tie].number) ++tie;
    one.*number = ranks[tie];
  }
  return samples;
}

// By the Mann-Whitney statistic.
double area_under_curve(Samples samples) {
  const Samples ranked = ranked_by(&Sample::predicted, std::move(samples));
  const double trues = ranked.sum([](const Sample& one) { return one.truth != 0 ? 1 : 0; });
  const double falses = ranked.count() - trues;
  const double ranks =
      ranked.sum([](const Sample& one) { return one.truth != 0 ? one.predicted : 0; });
  if (trues * falses == 0 || !std::isfinite(ranks)) return NAN;
  return (ranks - trues * (trues + 1) / 2) / (trues * falses);
}

double group_area_under_curve(const Samples& samples) {
  std::vector<std::vector<Sample>> parts(samples.holders->size());
  for (const Sample& one : samples.own) parts[one.group % parts.size()].push_back(one);
  std::vector<Sample> sorted;
  for (const std::vector<Sample>& some : samples.all_to_all(std::move(parts))) {
    sorted.insert(sorted.end(), some.begin(), some.end());
  }
  sort_by(sorted, &Sample::group);
  ExactSum areas;
  ExactSum counted;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end =
        std::ranges::upper_bound(first, sorted.end(), first->group, {}, &Sample::group);
    std::vector<Sample> group(std::exchange(first, end), end);
    const auto differs = [&](const Sample& one) { return one.truth != group.front().truth; };
    if (std::ranges::none_of(group, differs)) continue;
    const auto size = static_cast<double>(group.size());
    areas.add(area_under_curve({std::move(group)}) * size);
    counted.add(size);
  }
  const double sum = samples.total(areas);
  const double count = samples.total(counted);
  return count == 0 ? NAN : sum / count;
}

}  // namespace troupe
