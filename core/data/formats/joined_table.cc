#include "core/data/formats/joined_table.h"

#include <nlohmann/json.hpp>

#include "core/data/formats/packed_record.h"
#include "core/data/formats/records.h"

namespace troupe::data {

JoinedTable::JoinedTable(std::vector<TableColumn> columns, std::span<const Path> files,
                         Dialect dialect)
    : columns_(std::move(columns)) {
  const auto add = [&](const RecordBatch& batch) {
    check_numbers_in(columns_, batch);
    for (Index record = 0; record < batch.size(); ++record) {
      std::string& row = rows_.emplace_back();
      pack_record(batch, record, row);
      const std::string_view key = packed_entry(row, 0);
      if (by_key_.emplace(key, row).second) continue;
      batch.fail(record, format_message("there is already a row for '{}'", key));
    }
  };
  const std::unique_ptr<Format> table = table_format(columns_);
  table->set_dialect(std::move(dialect));
  for (const Part& part : table->split(files, Part::kToTheEnd)) {
    std::ranges::move(table->read(part, add).doubts, std::back_inserter(doubts_));
  }
  for (const TableColumn& column : columns_) {
    const Index entries = column.is_sequence() ? 0 : std::max<Index>(column.width, 1);
    empty_row_.append(entries, kEndOfEntry).push_back(kEndOfCell);
  }
}

std::optional<std::string_view> JoinedTable::find(std::string_view key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

std::string JoinedTable::to_json_lines() const {
  std::string lines;
  for (std::string_view row : rows_) {
    nlohmann::ordered_json object;
    for (const TableColumn& column : columns_) {
      Tokens entries;
      for (std::string_view cell = take_packed(row, kEndOfCell); !cell.empty();) {
        entries.emplace_back(take_packed(cell, kEndOfEntry));
      }
      if (column.list_depth() == 0) {
        object[column.heading()] = entries.front();
      } else {
        object[column.heading()] = entries;
      }
    }
    lines.append(object.dump()).push_back('\n');
  }
  return lines;
}

}  // namespace troupe::data
