#pragma once

#include <fmt/core.h>

#include <cmath>

#include "core/base/dtype.h"
#include "core/base/json.h"
#include "core/metrics/classes.h"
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

/// The metrics in such an object, with NaN for null.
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

/// Adds to a head's metrics its table by class and its confusion matrix, where it has them.
inline void add_class_tables(const MetricState& state, Json& head) {
  // An ordered object finds its keys one by one, which a model with many labels cannot afford.
  Json::object_t classes;
  for (const auto& [label, counts] : class_table(state)) {
    classes.emplace_back(label, Json{{"precision", counts.precision()},
                                     {"recall", counts.recall()},
                                     {"f1", counts.f1()},
                                     {"support", counts.support}});
  }
  Json::object_t rows;
  for (const auto& [cell, count] : confusion_matrix(state)) {
    if (rows.empty() || rows.back().first != cell.first) rows.emplace_back(cell.first, Json());
    rows.back().second[cell.second] = count;
  }
  if (!classes.empty()) head["classes"] = std::move(classes);
  if (!rows.empty()) head["confusion"] = std::move(rows);
}

/// To four decimals, or a dash if it is no number.
inline std::string format_score(const Json& value) {
  return value.is_number() && std::isfinite(value.get<double>())
             ? fmt::format("{:.4f}", value.get<double>())
             : "-";
}

}  // namespace troupe
