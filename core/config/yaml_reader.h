#pragma once

#include <yaml-cpp/yaml.h>

#include "core/config/document.h"

namespace troupe::config {

/// Reads a file's YAML over what the document holds. Mappings merge key by key; any other value
/// replaces, and an empty one removes.
void read_yaml(const YAML::Node& root, const std::string& file_name, Document& document);

/// KEY=VALUE, which replaces all that the key names.
void apply_setting(const std::string& setting, Document& document);

}  // namespace troupe::config
