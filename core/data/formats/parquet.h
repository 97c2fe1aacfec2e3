#pragma once

// A Parquet file as a source of records. Its parts are runs of row groups.

#include "core/data/formats/arrow_table.h"

namespace troupe::data {

std::vector<Part> split_parquet(const Path& path, std::int64_t bytes);

PartReport read_parquet(const Part& part, const Records& records,
                        std::function<void(Row&)> complete,
                        const RecordSource::BatchVisitor& visit);

}  // namespace troupe::data
