#include "core/data/encode/number_statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/error.h"

namespace troupe::data {
namespace {

constexpr std::uint32_t kFloatSign = 1U << 31;
/// An ExactSum must be merged before it has had 2^31 terms.
constexpr Index kRowsBetweenCarries = Index{1} << 29;

/// Adding 0 turns -0 into 0.
float nearest_float(double number) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(number, -kLargest, kLargest)) + 0.0F;
}

std::uint32_t sortable_bits(float number) {
  const auto bits = std::bit_cast<std::uint32_t>(number);
  return bits < kFloatSign ? bits + kFloatSign : ~bits;
}

float float_of_sortable(std::uint32_t bits) {
  return std::bit_cast<float>(bits < kFloatSign ? ~bits : bits - kFloatSign);
}

void add_exact_product(ExactSum& sum, double left, double right) {
  const double product = left * right;
  sum.add(product);
  sum.add(std::fma(left, right, -product));
}

/// The sum of (x - mean)^2, from those of x and x^2. The terms cancel where the mean dwarfs the
/// deviation, as with times, so none is rounded.
double squared_distances(ExactSum sum, ExactSum squares, double count, double mean) {
  const double total = sum.value();
  sum.add(-total);
  add_exact_product(squares, -2 * mean, total);
  add_exact_product(squares, -2 * mean, sum.value());
  const double square = mean * mean;
  add_exact_product(squares, count, square);
  add_exact_product(squares, count, std::fma(mean, mean, -square));
  return squares.value();
}

}  // namespace

bool NumberStatistics::fits(Index width, Index buckets) const {
  if (buckets > 0) {
    return means.empty() && std::ssize(boundaries) < buckets && std::ranges::is_sorted(boundaries);
  }
  return std::ssize(means) == width && std::ssize(deviations) == width &&
         std::ranges::min(deviations) > 0;
}

void NumberStatistics::standardize(std::span<double> rows) const {
  for (std::size_t first = 0; first < rows.size(); first += means.size()) {
    for (std::size_t place = 0; place < means.size(); ++place) {
      rows[first + place] = (rows[first + place] - means[place]) / deviations[place];
    }
  }
}

void NumberStatistics::impute(std::span<double> rows) const {
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (std::isnan(rows[at])) rows[at] = means[at % means.size()];
  }
}

Index NumberStatistics::bucket_of(double number) const {
  return std::ranges::upper_bound(boundaries, nearest_float(number)) - boundaries.begin();
}

void to_json(nlohmann::json& json, const NumberStatistics& statistics) {
  json = statistics.means.empty()
             ? nlohmann::json{{"boundaries", statistics.boundaries}}
             : nlohmann::json{{"means", statistics.means}, {"deviations", statistics.deviations}};
}

void from_json(const nlohmann::json& json, NumberStatistics& statistics) {
  statistics = {.means = json.value("means", std::vector<double>()),
                .deviations = json.value("deviations", std::vector<double>()),
                .boundaries = json.value("boundaries", std::vector<float>())};
}

NumberSummary::NumberSummary(Index width, Index buckets)
    : buckets_(buckets), moments_(buckets > 0 ? 0 : width) {}

void NumberSummary::add(std::span<const double> rows) {
  if (buckets_ > 0) {
    for (const double number : rows) {
      ++bins_[sortable_bits(nearest_float(number)) >> dropped_bits_];
      while (bins_.size() > kMostBins) drop_bits(1);
    }
    rows_ += std::ssize(rows);
    return;
  }
  for (auto number = rows.begin(); number != rows.end();) {
    for (Moments& place : moments_) {
      const double one = *number++;
      if (std::isnan(one)) continue;
      place.sum.add(one);
      add_exact_product(place.squares, one, one);
      ++place.count;
    }
    if (++rows_ % kRowsBetweenCarries == 0) merge(NumberSummary(std::ssize(moments_), 0));
  }
}

void NumberSummary::merge(const NumberSummary& other) {
  rows_ += other.rows_;
  for (std::size_t place = 0; place < moments_.size(); ++place) {
    moments_[place].sum += other.moments_.at(place).sum;
    moments_[place].count += other.moments_.at(place).count;
    moments_[place].squares += other.moments_.at(place).squares;
  }
  if (other.dropped_bits_ > dropped_bits_) drop_bits(other.dropped_bits_ - dropped_bits_);
  for (const auto& [bin, count] : other.bins_) {
    bins_[bin >> (dropped_bits_ - other.dropped_bits_)] += count;
  }
  while (bins_.size() > kMostBins) drop_bits(1);
}

void NumberSummary::drop_bits(int count) {
  for (const auto& [bin, size] : std::exchange(bins_, {})) bins_[bin >> count] += size;
  dropped_bits_ += count;
}

// Each bucket takes an equal share of what is left. So a value that fills many shares, as 0 often
// does, has a bucket to itself and leaves the others to the rest.
std::vector<float> NumberSummary::boundaries() const {
  std::vector<std::pair<std::uint32_t, Index>> bins(bins_.begin(), bins_.end());
  std::ranges::sort(bins);
  std::vector<float> found;
  Index left = rows_;  // In this bucket and those after it.
  Index filled = 0;
  for (Index bins_left = std::ssize(bins); const auto& [bin, count] : bins) {
    const Index buckets_left = buckets_ - std::ssize(found);
    const bool is_nearer_without = (2 * filled + count) * buckets_left > 2 * left;
    if (filled > 0 && buckets_left > 1 && (is_nearer_without || bins_left < buckets_left)) {
      found.push_back(float_of_sortable(bin << dropped_bits_));
      left -= std::exchange(filled, 0);
    }
    filled += count;
    --bins_left;
  }
  return found;
}

NumberStatistics NumberSummary::finish() const {
  NumberStatistics statistics{.boundaries = boundaries()};
  for (const auto& [sum, squares, terms] : moments_) {
    const auto count = static_cast<double>(std::max<Index>(terms, 1));
    const double mean = sum.value() / count;
    const double deviation = std::sqrt(squared_distances(sum, squares, count, mean) / count);
    if (!std::isfinite(deviation)) {
      throw InputError("the numbers are too large to standardize; `log: true` makes them smaller");
    }
    // The mean of equal numbers may miss them by a rounding.
    const bool varies = deviation > 8 * std::numeric_limits<double>::epsilon() * std::abs(mean);
    statistics.means.push_back(mean);
    statistics.deviations.push_back(varies ? deviation : 1);
  }
  return statistics;
}

}  // namespace troupe::data
