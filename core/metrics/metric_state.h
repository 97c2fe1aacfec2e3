#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/metrics/samples.h"

namespace troupe {

/// What a head's metrics are computed from: sums, tables of counts and samples, each under a name.
/// Nothing in it rounds, so the states of the parts of a data set merge into that of the whole in
/// any order, and an evaluation has the same result on any number of workers.
class MetricState {
 public:
  /// By the names of a row and a column.
  using Table = std::map<std::pair<std::string, std::string>, Index>;

  void add(std::string_view sum, double term);
  void add(std::string_view sum, std::span<const double> terms);
  void count(std::string_view table, std::string row, std::string column);
  void keep(std::string_view samples, Sample sample);

  // What nothing was added to is zero or empty.

  [[nodiscard]] double sum(std::string_view name) const;
  /// One sum over another, or 0 if that is 0.
  [[nodiscard]] double ratio(std::string_view part, std::string_view whole) const;
  [[nodiscard]] const Table& table(std::string_view name) const;
  /// Their order follows the merging, so a metric must not depend on it.
  [[nodiscard]] Samples samples(std::string_view name) const;

  void merge(const MetricState& other);

  /// All the holders call this, and then have the sums and tables of all. Each keeps its own
  /// samples, so they must also all compute the metrics, for as long as `holders` lasts.
  void merge_among(const SampleHolders& holders);

 private:
  template <class T>
  using ByName = std::map<std::string, T, std::less<>>;

  ByName<ExactSum> sums_;
  ByName<Table> tables_;
  ByName<std::vector<Sample>> samples_;
  const SampleHolders* holders_ = Samples().holders;
};

}  // namespace troupe
