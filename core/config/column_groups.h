#pragma once

// The columns of each `columns` layer, and their options.

#include "core/config/document.h"

namespace troupe::config {

/// Fills in each group's `id_columns` and `number_columns` from the training data. The config's
/// paths must be resolved.
void find_grouped_columns(Document& document);

/// What the first group with this column says of it, or null.
const Field* options_in_group(const Config& config, const std::string& column);

}  // namespace troupe::config
