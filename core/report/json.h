#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/metrics/metrics.h"

namespace troupe {

/// Keys stay in the order written. A number that is not finite becomes null.
using Json = nlohmann::ordered_json;

inline Json to_json(const Metrics& metrics) {
  Json object;
  for (const auto& [name, value] : metrics) {
    object[name] = name == "examples" ? Json(static_cast<Index>(value)) : Json(value);
  }
  return object;
}

/// To four decimals, or a dash if it is no number.
inline std::string format_score(const Json& value) {
  return value.is_number() ? fmt::format("{:.4f}", value.get<double>()) : "-";
}

}  // namespace troupe
