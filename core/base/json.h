#pragma once

#include <nlohmann/json.hpp>

namespace troupe {

/// Keys stay in the order written. A number that is not finite becomes null.
using Json = nlohmann::ordered_json;

}  // namespace troupe
