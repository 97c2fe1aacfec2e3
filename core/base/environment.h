#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace troupe {

/// The value of an environment variable, if it is set.
inline std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Troupe never sets one.
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

}  // namespace troupe
