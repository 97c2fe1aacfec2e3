#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace troupe {

/// Names and values. A head's first two are `examples` and `loss`, and the third is its main one.
/// A model's are those of its last head, and then those of every head as "HEAD.NAME".
using Metrics = std::vector<std::pair<std::string, double>>;

struct MetricName {
  explicit MetricName(std::string_view whole);

  std::string head;  ///< Empty if the name has none.
  std::string metric;
};

/// Throws InputError if there is no such metric.
double metric_named(const Metrics& metrics, std::string_view name);

/// Each of a model's metrics once, and no count of examples: by its plain name if the model has one
/// head, and otherwise as "HEAD.NAME".
Metrics distinct_metrics(const Metrics& metrics);

}  // namespace troupe
