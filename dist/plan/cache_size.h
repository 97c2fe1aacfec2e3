#pragma once

#include "core/config/train_options.h"
#include "dist/plan/plan.h"

namespace troupe {

/// What a table's row takes in a RowCache.
Index cached_row_bytes(const config::TrainOptions& options, const ParameterSpec& spec,
                       Residence residence);

/// How many of a table's rows an owner caches, if all its caches may take so many bytes. Each table
/// has the same share of its rows there.
Index cache_rows(const Inventory& inventory, const config::TrainOptions& options, const Plan& plan,
                 int table, double budget);

}  // namespace troupe
