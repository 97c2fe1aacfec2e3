#pragma once

// A Parquet file as a source of records. Its parts are runs of row groups.

#include "core/data/formats/arrow_table.h"

namespace troupe::data {

std::vector<Part> split_parquet(const Path& path, std::int64_t bytes);

/// It fills in the table's constants and the rows before the part.
PartReport read_parquet(const Part& part, ArrowTable table,
                        const RecordSource::BatchVisitor& visit);

}  // namespace troupe::data
