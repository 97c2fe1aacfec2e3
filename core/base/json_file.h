#pragma once

#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/file.h"

namespace troupe {

/// Returns read(the file's JSON), and names the file in any error.
template <class Read>
auto read_json(const Path& path, const Read& read) {
  const std::string text = read_file(path);
  try {
    return read(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: the file is damaged: {}", path.string(), error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace troupe
