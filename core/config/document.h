#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/locations.h"
#include "core/config/config.pb.h"

namespace troupe::config {

/// A config that fits the schema, with every default filled in.
struct Document {
  Config config;
  Locations locations;
  std::vector<std::string> removed_in_vain;  ///< Entries that a setting removed, but it never had.
  std::vector<std::string> set_keys;         ///< Of the settings that gave a value.
};

/// Reads YAML, over any files that it `extends`, which are relative to `file_name`. Then it applies
/// settings of the form KEY=VALUE. An empty value removes the key.
Document parse_document(const std::string& yaml, const std::string& file_name,
                        std::span<const std::string> settings = {});

Document load_document(const Path& path, std::span<const std::string> settings = {});

/// YAML that reads back as the same config.
std::string to_yaml(const Config& config);

/// Each plain value or list by its dotted key, and the order of the layers, for telling two configs
/// apart.
std::map<std::string, std::string> flatten(const Config& config);
inline constexpr const char* kOrderOfLayers = "the order of the layers";

}  // namespace troupe::config
