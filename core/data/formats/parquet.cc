#include "core/data/formats/parquet.h"

#include <numeric>

#include "core/data/io/parquet_file.h"

namespace troupe::data {

std::vector<Part> split_parquet(const Path& path, std::int64_t bytes) {
  const auto wanted = static_cast<std::int64_t>(file_size(path)) / bytes + 1;
  if (wanted == 1) return {{{path}}};
  const std::int64_t groups = std::ssize(ParquetFile(path).row_groups());
  const std::int64_t count = std::clamp<std::int64_t>(groups, 1, wanted);
  std::vector<Part> parts;
  for (std::int64_t index = 0; index < count; ++index) {
    parts.push_back({{path}, groups * index / count, groups * (index + 1) / count});
  }
  parts.back().end = Part::kToTheEnd;
  return parts;
}

PartReport read_parquet(const Part& part, ArrowTable table,
                        const RecordSource::BatchVisitor& visit) {
  const Path& path = part.files.front();
  ParquetFile file(path);
  const std::vector<std::int64_t> groups = file.row_groups();
  const auto end = static_cast<int>(std::min<std::int64_t>(part.end, std::ssize(groups)));
  const auto begin = static_cast<int>(std::min<std::int64_t>(part.begin, end));
  table.rows_before = std::accumulate(groups.begin(), groups.begin() + begin, Index{0});
  table.constants = partition_of(path);

  const ArrowColumn root(file.schema());
  table.check(root);
  std::vector<ColumnPath> columns;
  for (const auto& [heading, is_read] : table.records.headings()) {
    const std::optional<ColumnPath> found = ArrowTable::find(root, heading);
    if (found && is_read) columns.push_back(*found);
  }
  ArrowOwner<ArrowArrayStream> rows = file.rows(columns, begin, end);
  return table.read(rows, visit);
}

}  // namespace troupe::data
