#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/base/file.h"
#include "core/data/io/parquet_plugin.h"

namespace troupe::data {

/// By its first bytes. It reads nothing of a pipe, which is never taken for Parquet.
bool is_parquet(const Path& path);

/// The columns that folders such as `country=NZ` give a file, by their names in lower case.
std::map<std::string, std::string> partition_of(const Path& file);

/// `column` is what that of the names is called.
std::unique_ptr<ParquetVectorWriter> create_parquet(const Path& path, const char* column,
                                                    int width);

/// A file as the plug-in reads it. Every failure is an InputError that names the file.
class ParquetFile {
 public:
  explicit ParquetFile(Path path);

  /// The number of rows in each.
  [[nodiscard]] std::vector<std::int64_t> row_groups() const;
  [[nodiscard]] ArrowOwner<ArrowSchema> schema() const;
  /// The file must outlive the stream.
  [[nodiscard]] ArrowOwner<ArrowArrayStream> rows(std::span<const ColumnPath> columns,
                                                  int first_group, int end_group);

 private:
  template <class Body>
  auto blame(const Body& body) const;

  Path path_;
  std::unique_ptr<ParquetReader> reader_;
};

}  // namespace troupe::data
