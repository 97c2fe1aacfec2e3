// The format whose columns are whichever the model reads.

#include "core/data/formats/records.h"

namespace troupe::data {
namespace {

class Table final : public Format {
 public:
  using Format::Format;

  [[nodiscard]] std::vector<Column> columns() const override {
    std::vector<Column> columns;
    for (const TableColumn& column : named_columns()) {
      const TableColumn& leader =
          column.aligned_with ? named_columns()[*column.aligned_with] : column;
      columns.push_back({.name = column.name,
                         .level = column.is_sequence() ? "entries of " + leader.name : "",
                         .inner_level = column.type == ColumnType::kLists
                                            ? "inner entries of " + column.name
                                            : "",
                         .width = std::max<Index>(column.width, 1)});
    }
    return columns;
  }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                std::optional<int> wanted) const override {
    const Records records{named_columns(), wanted};
    return is_json_lines(records, reader) ? open_json_lines(records, reader)
                                          : open_table(records, reader);
  }
};

}  // namespace

std::unique_ptr<Format> table_format(std::vector<TableColumn> columns) {
  return std::make_unique<Table>(std::move(columns));
}

}  // namespace troupe::data
