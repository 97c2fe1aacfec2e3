#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

namespace troupe::config {

/// YAML::LoadAll, but it throws at a stray comma, where that finds one empty document after another
/// until the memory is full.
std::vector<YAML::Node> load_yaml_documents(const std::string& text);

}  // namespace troupe::config
