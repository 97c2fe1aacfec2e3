#pragma once

#include <nlohmann/json.hpp>

#include "core/nn/metrics.h"

namespace troupe {

/// Keys stay in the order written. A number that is not finite becomes null.
using Json = nlohmann::ordered_json;

inline Json to_json(const nn::Metrics& metrics) {
  Json object;
  for (const auto& [name, value] : metrics) {
    object[name] = name == "examples" ? Json(static_cast<Index>(value)) : Json(value);
  }
  return object;
}

}  // namespace troupe
