#pragma once

// The layer `columns`. Each column stays a field with a vocabulary of its own, but their tables lie
// one after another in one parameter. So a step has one lookup, one exchange and one update for
// them all.

#include "core/model/layer_group.h"

namespace troupe {

/// From `admit_after` and `capacity`, which an `embedding` has too.
Admission admission_of(const nn::Options& options);

/// With a `base`, which may be null, the columns are added to that.
LayerOutputs build_column_group(const nn::Options& options, nn::Scope& scope, ModelBuilder& model,
                                Value base);
std::vector<FieldUse> fields_of_column_group(const nn::Options& options);

}  // namespace troupe
