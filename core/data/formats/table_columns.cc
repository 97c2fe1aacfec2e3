#include "core/data/formats/table_columns.h"

#include "core/data/formats/records.h"
#include "core/data/io/arrow_column.h"
#include "core/data/io/parquet_file.h"

namespace troupe::data {
namespace {

std::vector<FoundColumn> columns_in_parquet(const Path& file) {
  std::vector<FoundColumn> found;
  const ArrowColumn root(ParquetFile(file).schema());
  for (const ArrowColumn& column : root.children()) {
    if (column.name().starts_with("__index_level_")) continue;  // The index of a pandas frame.
    found.push_back({composed(column.name()), column.plain().kind() == ArrowColumn::Kind::kReal});
  }
  return found;
}

std::vector<FoundColumn> columns_in_text(const Path& file, const Dialect& dialect,
                                         const Records& records) {
  LineReader reader(file);
  reader.set_dialect(dialect);
  std::vector<FoundColumn> found;
  for (std::string& name : is_json_lines(records, reader) ? keys_of_first_object(reader)
                                                          : names_in_table(records, reader)) {
    if (!name.empty()) found.push_back({std::move(name)});  // In CSV, such an index has no name.
  }
  return found;
}

}  // namespace

std::vector<FoundColumn> find_table_columns(std::span<const Path> files, const Dialect& dialect,
                                            std::span<const TableColumn> known) {
  for (const Path& file : files) {
    std::vector<FoundColumn> found =
        is_parquet(file) ? columns_in_parquet(file) : columns_in_text(file, dialect, {known});
    if (!found.empty()) return found;
  }
  return {};
}

}  // namespace troupe::data
