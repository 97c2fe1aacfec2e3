#pragma once

#include "core/data/formats/format.h"

namespace troupe::data {

struct FoundColumn {
  std::string name;
  bool is_real = false;  ///< Parquet has it as floating point.
};

/// All columns of the first file that has any: those of its header or of the dialect, of its
/// schema, or of its first JSON object. `known` are some that it must have, which tell a header
/// from a title.
std::vector<FoundColumn> find_table_columns(std::span<const Path> files, const Dialect& dialect,
                                            std::span<const TableColumn> known);

}  // namespace troupe::data
