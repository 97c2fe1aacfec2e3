#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace troupe {

/// The value of an environment variable, if it is set.
inline std::optional<std::string> environment(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Troupe sets its few before it starts threads.
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

}  // namespace troupe
