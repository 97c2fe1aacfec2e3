#pragma once

// Records from Arrow's C stream interface, which Parquet files and Python's frames both offer.

#include <functional>
#include <map>
#include <optional>

#include "core/data/formats/records.h"
#include "core/data/io/arrow_column.h"
#include "core/data/io/parquet_plugin.h"

namespace troupe::data {

struct ArrowTable {
  /// Where a column is in a schema's struct, by its name in any case, or by names with dots between
  /// them.
  static std::optional<ColumnPath> find(const ArrowColumn& root, std::string_view heading);

  /// Throws InputError unless each column that is read is in the schema, or is a constant, and has
  /// a type that fits.
  void check(const ArrowColumn& root) const;

  /// As RecordSource::read does.
  PartReport read(ArrowArrayStream& stream, const RecordSource::BatchVisitor& visit) const;

  std::string name;  ///< For messages.
  Records records;
  Index rows_before = 0;
  /// Cells that all rows have, by the names of their columns in lower case. The schema comes first.
  std::map<std::string, std::string> constants;
  /// What else the format asks of a row. Its InputError names no place.
  std::function<void(Row&)> complete;
  std::function<void(const InputError&)> on_fault;  ///< As in a Part.
};

}  // namespace troupe::data
