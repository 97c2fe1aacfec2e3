#include "core/metrics/metrics.h"

#include <set>

#include "core/base/error.h"
#include "core/base/suggest.h"

namespace troupe {

MetricName::MetricName(std::string_view whole) : metric(whole) {
  if (const std::size_t dot = whole.rfind('.'); dot != std::string_view::npos) {
    head = whole.substr(0, dot);
    metric = whole.substr(dot + 1);
  }
}

double metric_named(const Metrics& metrics, std::string_view name) {
  for (const auto& [known, value] : metrics) {
    if (known == name) return value;
  }
  throw InputError("this model has no metric '{}'; {}", name, suggest_key(name, metrics));
}

Metrics distinct_metrics(const Metrics& metrics) {
  std::set<std::string> heads;
  for (const auto& [name, value] : metrics) heads.insert(MetricName(name).head);
  heads.erase("");
  Metrics distinct = metrics;
  std::erase_if(distinct, [&](const auto& entry) {
    const MetricName name(entry.first);
    return name.metric == "examples" || name.head.empty() == (heads.size() > 1);
  });
  return distinct;
}

}  // namespace troupe
