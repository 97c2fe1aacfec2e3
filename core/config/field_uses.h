#pragma once

#include <string>
#include <vector>

#include "core/config/document.h"
#include "core/data/encode/field.h"

namespace troupe::config {

/// A place where a layer reads a field.
struct FieldUse {
  std::string field;
  std::string key;  ///< Of that place in the config.
  data::Content content = data::Content::kTokens;
  bool is_target = false;
  bool is_generated = false;
  Index size = 0;  ///< Of a sparse input.
};

/// The inputs first, then the targets, each in the order of the layers.
std::vector<FieldUse> field_uses(const Config& config);

/// What `data.fields` says of a field, or the defaults.
const Field& field_options(const Config& config, const std::string& name);

}  // namespace troupe::config
