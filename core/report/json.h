#pragma once

#include <fmt/core.h>

#include <cmath>

#include "core/base/dtype.h"
#include "core/base/json.h"
#include "core/metrics/metrics.h"

namespace troupe {

/// The metrics of each head are under `heads`, by its name.
inline Json to_json(const Metrics& metrics) {
  Json object;
  for (const auto& [whole, value] : metrics) {
    const MetricName name(whole);
    (name.head.empty() ? object : object["heads"][name.head])[name.metric] =
        name.metric == "examples" ? Json(static_cast<Index>(value)) : Json(value);
  }
  return object;
}

/// The reverse, with NaN for null.
inline Metrics metrics_in(const Json& object) {
  Metrics metrics;
  const auto add = [&](const std::string& prefix, const Json& own) {
    for (const auto& [name, value] : own.items()) {
      if (value.is_object()) continue;
      metrics.emplace_back(prefix + name, value.is_number() ? value.get<double>() : NAN);
    }
  };
  add("", object);
  if (!object.contains("heads")) return metrics;
  for (const auto& [head, own] : object["heads"].items()) add(head + ".", own);
  return metrics;
}

/// To four decimals, or a dash if it is no number.
inline std::string format_score(const Json& value) {
  return value.is_number() && std::isfinite(value.get<double>())
             ? fmt::format("{:.4f}", value.get<double>())
             : "-";
}

}  // namespace troupe
