#pragma once

// What the Parquet plug-in offers. It alone links Apache Arrow, which is 53 MB.

#include <cstdint>
#include <span>
#include <vector>

#include "core/data/io/arrow_abi.h"

namespace troupe::data {

/// The place of a column among a schema's children, and then among those of each struct.
using ColumnPath = std::vector<int>;

/// An open file. A failure is a std::exception with Arrow's message.
class ParquetReader {
 public:
  virtual ~ParquetReader() = default;

  /// The number of rows in each.
  [[nodiscard]] virtual std::vector<std::int64_t> row_groups() const = 0;
  virtual void export_schema(ArrowSchema& schema) const = 0;
  /// Only these columns of these row groups. The reader must outlive the stream.
  virtual void export_rows(std::span<const ColumnPath> columns, int first_group, int end_group,
                           ArrowArrayStream& stream) = 0;
};

/// Gives the caller a new reader. The number in the name rises with any change to this file.
using OpenParquet = ParquetReader* (*)(const char* path);
inline constexpr const char* kOpenParquetName = "troupe_open_parquet_1";

}  // namespace troupe::data
