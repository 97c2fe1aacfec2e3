#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "core/data/formats/format.h"

namespace troupe::data {

/// A table of features in memory, by key.
class JoinedTable {
 public:
  /// The first column is the key. Throws InputError for a key that has two rows.
  JoinedTable(std::vector<TableColumn> columns, std::span<const Path> files, Dialect dialect);
  JoinedTable(JoinedTable&&) = default;  ///< A copy's index would point into the original.

  /// The key's row, as packed_record.h has it.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  /// In the order of the files.
  [[nodiscard]] const std::deque<std::string>& rows() const { return rows_; }
  /// One whose cells are all empty.
  [[nodiscard]] std::string_view empty_row() const { return empty_row_; }

  /// JSON Lines that read as the same table.
  [[nodiscard]] std::string to_json_lines() const;

  [[nodiscard]] const std::vector<Doubt>& doubts() const { return doubts_; }

 private:
  std::vector<TableColumn> columns_;
  std::deque<std::string> rows_;
  std::unordered_map<std::string_view, std::string_view> by_key_;
  std::string empty_row_;
  std::vector<Doubt> doubts_;
};

}  // namespace troupe::data
