#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/exact_sum.h"

namespace troupe::data {

/// What a model keeps of the numbers that a field had in the training data.
struct NumberStatistics {
  bool operator==(const NumberStatistics&) const = default;

  /// Whether a NumberSummary with these arguments could have given them.
  [[nodiscard]] bool fits(Index width, Index buckets) const;

  /// `rows` is a whole number of vectors.
  void standardize(std::span<double> rows) const;
  /// Gives each NaN the mean of its place.
  void impute(std::span<double> rows) const;
  /// The number of boundaries that are at most this number. They are compared as floats, so that an
  /// exported model, whose inputs are floats, finds the same bucket.
  [[nodiscard]] Index bucket_of(double number) const;

  // For each place of a vector. A place that never varies has the deviation 1.
  std::vector<double> means;
  std::vector<double> deviations;

  std::vector<float> boundaries;  ///< Between quantile buckets, ascending.
};

/// By the name of the field.
using Statistics = std::map<std::string, NumberStatistics>;

void to_json(nlohmann::json& json, const NumberStatistics& statistics);
void from_json(const nlohmann::json& json, NumberStatistics& statistics);

/// Takes in a field's numbers. The result does not depend on their order, or on how they were
/// divided among summaries that are then merged.
class NumberSummary {
 public:
  /// Up to this many distinct numbers, quantiles are exact. Beyond it the numbers lose their last
  /// bits, as few as will do.
  static constexpr std::size_t kMostBins = 1 << 16;

  /// For so many quantile buckets or, if that is 0, for the moments of vectors of this width.
  NumberSummary(Index width, Index buckets);

  /// `rows` is a whole number of vectors. The moments pass over NaN.
  void add(std::span<const double> rows);
  void merge(const NumberSummary& other);

  /// Throws InputError if the numbers are so large that their squares are not finite.
  [[nodiscard]] NumberStatistics finish() const;

 private:
  struct Moments {
    ExactSum sum;
    ExactSum squares;
    Index count = 0;
  };

  void drop_bits(int count);
  [[nodiscard]] std::vector<float> boundaries() const;

  Index buckets_;
  Index rows_ = 0;
  std::vector<Moments> moments_;
  /// Counts, by the bits of a float in an order that sorts, less the last `dropped_bits_`.
  std::unordered_map<std::uint32_t, Index> bins_;
  int dropped_bits_ = 0;
};

}  // namespace troupe::data
