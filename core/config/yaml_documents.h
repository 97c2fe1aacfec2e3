#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

#include "core/base/file.h"

namespace troupe::config {

/// A run's config lists each file of its data, and must load again.
inline constexpr std::size_t kLargestConfigMib = 8;
// These two count an alias as what it stands for, as the size does.
inline constexpr std::size_t kMostValues = 200000;
inline constexpr std::size_t kDeepestNesting = 64;

/// A config's file as text, however it was saved.
std::string read_yaml_text(const Path& path);

/// YAML::LoadAll, but it throws YAML::Exception for text that is over a limit; and at a stray
/// comma, where that finds one empty document after another until the memory is full.
std::vector<YAML::Node> load_yaml_documents(const std::string& text);

/// The one document of a file, or null. Throws InputError with the line and the likely cause.
YAML::Node load_yaml(const std::string& text, const std::string& file_name);

}  // namespace troupe::config
