#pragma once

// What the Parquet plug-in offers. It alone links Apache Arrow, which is 53 MB.

#include <cstdint>
#include <span>
#include <string>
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

/// A new file with a column of names and the column `vector`. It fails as a reader does.
class ParquetVectorWriter {
 public:
  virtual ~ParquetVectorWriter() = default;

  /// One row group. `vectors` has a row for each name.
  virtual void add(std::span<const std::string> names, std::span<const float> vectors) = 0;
  virtual void close() = 0;
};

// Each gives the caller a new object. The number in the names rises with any change to this file.
using OpenParquet = ParquetReader* (*)(const char* path);
using CreateParquet = ParquetVectorWriter* (*)(const char* path, const char* column, int width);
inline constexpr const char* kOpenParquetName = "troupe_open_parquet_2";
inline constexpr const char* kCreateParquetName = "troupe_create_parquet_2";

}  // namespace troupe::data
